"""The bundled `demo-local` agent: the example script, run as any other local process."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

from agentgauge.connectors.local_process import LocalProcess, LocalProcessParams
from agentgauge.model.connector import Connector, Play, Session
from agentgauge.model.process import Access

# In a checkout this is a link to examples/demo-agent; a built package holds the script itself.
_SCRIPT = Path(__file__).with_name("demo_agent.py").resolve()
_TRACE = "{sandbox}/trace-round{round}.jsonl"
_OPTIONS = ["--workspace", "{workspace}", "--task-dir", "{task_dir}", "--round", "{round}", "--trace", _TRACE]


class Demo(Connector):
    scripted = True

    def access(self) -> Access:
        return Access(files=[_SCRIPT])

    def connect(self, session: Session) -> AbstractAsyncContextManager[Play]:
        # Isolated mode keeps the script's neighbours from shadowing the standard library.
        args = ["-I", str(_SCRIPT), *_OPTIONS]
        params = LocalProcessParams(command=session.box.python, args=args, trace_file=_TRACE)
        return LocalProcess(replace(self.agent, params=params)).connect(session)
