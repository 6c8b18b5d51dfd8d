"""Puts messages, codes and numbers into the reader's language."""

import gettext
import io
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from agentgauge.model.trace import Usage
from agentgauge.reports.codes import CODES

LOCALES = Path(__file__).with_name("locales")
UNKNOWN = "–"


@cache
def _catalogue(lang: str) -> gettext.NullTranslations:
    if lang == "en":
        return gettext.NullTranslations()
    import polib

    # Compiled on first use, so there is no built file to forget or to go stale.
    return gettext.GNUTranslations(io.BytesIO(polib.pofile(str(LOCALES / f"{lang}.po")).to_binary()))


class Words:
    """Call it to translate a message. Every result is plain text, for the caller to escape."""

    def __init__(self, lang: str) -> None:
        self.lang = lang
        self._catalogue = _catalogue(lang)
        self._codes = {code: self._catalogue.gettext(message) for code, message in CODES.items()}

    def __call__(self, message: str, /, **values: object) -> str:
        return _filled(self._catalogue.gettext(message), values)

    def plural(self, one: str, many: str, n: int, /, **values: object) -> str:
        return _filled(self._catalogue.ngettext(one, many, n), {"n": n, **values})

    def code(self, code: str) -> str:
        """A plug-in's own code is shown as it is."""
        return self._codes.get(code, str(code))

    def cost(self, usage: Usage) -> str:
        _ = self
        return _("unknown") if usage.cost_usd is None else dollars(usage.cost_usd)

    def tokens(self, usage: Usage) -> str:
        _ = self
        if not usage.tokens:
            return _("not reported")
        return _("{input} in, {output} out", input=usage.input_tokens, output=usage.output_tokens)


def _filled(message: str, values: dict[str, object]) -> str:
    return message.format_map({key: count(v) if isinstance(v, int) else v for key, v in values.items()})


def count(number: int) -> str:
    return f"{number:,}"


def percent(share: float | None) -> str:
    """Rounding never makes a run look perfect, or hopeless, when it is not."""
    if share is None:
        return UNKNOWN
    if 0.9995 <= share < 1 or 0 < share < 0.0005:
        return ">99.9%" if share > 0.5 else "<0.1%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def score(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if 0.995 <= value < 1 or 0 < value < 0.005:
        return ">0.99" if value > 0.5 else "<0.01"
    return f"{value:.2f}"


def points(difference: float) -> str:
    return f"{difference * 100:+.1f}".replace("-", "−")


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(timestamp: float) -> str:
    """In UTC, so that a report is the same wherever it is built."""
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M} UTC"
