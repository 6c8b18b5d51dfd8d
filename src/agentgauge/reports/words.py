"""Puts messages and codes into the reader's language."""

import gettext
import io
from functools import cache
from pathlib import Path

from agentgauge.model.reason import Reason, filled, plain_text
from agentgauge.model.score import RuleHit
from agentgauge.model.trace import Usage
from agentgauge.reports.codes import CODES, RULES
from agentgauge.support.formatting import count, dollars

LOCALES = Path(__file__).with_name("locales")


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
        """The words for a stored code. A plug-in's own code is shown as it is."""
        return self._codes.get(code, str(code))

    def reason(self, text: str) -> str:
        """A stored sentence, translated as far as agentgauge wrote it."""
        if self.lang == "en" or not isinstance(text, Reason):
            return plain_text(text)
        values = {name: self.reason(value) for name, value in text.values.items()}
        return filled(self._catalogue.gettext(text.code), values)

    def rule(self, hit: RuleHit) -> str:
        """What the rule watches for. Empty where its author did not say."""
        return hit.description or (self(RULES[hit.rule]) if hit.rule in RULES else "")

    def cost(self, usage: Usage) -> str:
        _ = self
        return _("unknown") if usage.cost_usd is None else dollars(usage.cost_usd)

    def tokens(self, usage: Usage) -> str:
        _ = self
        if not usage.tokens:
            return _("not reported")
        if usage.incomplete:
            return _(
                "at least {input} in, {output} out", input=usage.input_tokens, output=usage.output_tokens
            )
        return _("{input} in, {output} out", input=usage.input_tokens, output=usage.output_tokens)


ENGLISH = Words("en")


def _filled(message: str, values: dict[str, object]) -> str:
    return message.format_map({key: count(v) if isinstance(v, int) else v for key, v in values.items()})
