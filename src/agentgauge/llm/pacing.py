"""Caps on requests a minute, which all in a process who use one provider share."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentgauge.llm.providers import known_provider


@dataclass
class Pacer:
    """Spaces requests evenly, since providers also enforce a minute's limit by the second."""

    interval_sec: float
    next_at: float = -math.inf
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_busy(self) -> bool:
        return self.queue.locked() or time.monotonic() < self.next_at

    async def wait(self) -> None:
        """Until a request may be sent. A replayed one is not, so only `sent` uses the turn."""
        async with self.queue:
            while (left := self.next_at - time.monotonic()) > 0:
                await asyncio.sleep(left)

    def sent(self) -> None:
        self.next_at = max(self.next_at, time.monotonic()) + self.interval_sec


_pacers: dict[str, Pacer] = {}  # by provider, and by host


def set_limits(requests_per_minute: Mapping[str, float]) -> None:
    _pacers.clear()
    for name, limit in requests_per_minute.items():
        _pacers[name.lower()] = pacer = Pacer(60 / limit)
        if provider := known_provider(name):
            _pacers[provider.name] = pacer
            _pacers.setdefault(_host(provider.address), pacer)


def _host(address: str) -> str:
    return urlsplit(address).netloc.lower()


def pacer_for(address: str, provider: str | None) -> Pacer | None:
    return _pacers.get(_host(address)) or _pacers.get(provider or "") if _pacers else None
