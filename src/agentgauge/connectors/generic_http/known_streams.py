"""Recognises the streams that need no `events`: AG-UI's, the Vercel AI SDK's and LangGraph server's."""

from typing import Any

from agentgauge.connectors.generic_http.ag_ui import AgUiReader, Thread
from agentgauge.connectors.generic_http.langgraph import LangGraphReader
from agentgauge.connectors.generic_http.reading import EventReader, blamed
from agentgauge.connectors.generic_http.vercel import VercelReader
from agentgauge.model.reason import Reason


class KnownStreams(EventReader):
    """Offers each event to every reader, until one understands it."""

    def __init__(self, thread: Thread) -> None:
        super().__init__()
        self.ag_ui = AgUiReader(thread)
        self._readers: list[EventReader] = [self.ag_ui, VercelReader(), LangGraphReader()]
        for reader in self._readers:  # only the one that understands the reply adds to these
            reader.parts, reader.usage_by_key = self.parts, self.usage_by_key

    def take(self, name: str, data: Any) -> None:
        for reader in self._readers:
            reader.take(name, data)
            if reader.understood:
                self._readers, self.understood, self.done = [reader], True, reader.done
                return

    def finish(self, first_event: str) -> None:
        if not self.understood:
            raise blamed(
                Reason(
                    "the reply is no stream of AG-UI, the Vercel AI SDK or LangGraph, "
                    "so `events` must say how to read it; {first_event}",
                    first_event=first_event,
                )
            )
        self._readers[0].finish(first_event)
