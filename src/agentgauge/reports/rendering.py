"""The Jinja environment that `report.html` and the console share."""

import contextlib
from functools import partial
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from agentgauge import __version__
from agentgauge.model.score import DIMENSIONS
from agentgauge.model.text import clip
from agentgauge.reports import gate_words, replay_words
from agentgauge.reports.diff import narrowed
from agentgauge.reports.overview import run_state, shown_scores, standing, unscored
from agentgauge.reports.trial_view import named_texts
from agentgauge.reports.words import Words
from agentgauge.support import formatting
from agentgauge.support.output import one_line, printable, without_colours

ASSETS = Path(__file__).with_name("assets")
_TEMPLATES = Path(__file__).with_name("templates")
_OPEN_LINES = 14
_OPEN_CHARACTERS = 1500


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Compiling costs more than rendering a report, so the result is kept as Python keeps its own."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):  # a read-only install compiles each time
            super().dump_bytecode(bucket)


def _visible(value: object) -> object:
    return printable(value) if type(value) is str else value


def _folded(text: str, limit: int) -> tuple[str, str]:
    """The part of a long text that shows at once, and the part that opens."""
    text = clip(text, limit).replace("\r\n", "\n").strip("\n")
    head = "\n".join(text[:_OPEN_CHARACTERS].split("\n")[:_OPEN_LINES])
    rest = text[len(head) :]
    return (text, "") if len(rest) < 200 and rest.count("\n") < 4 else (head, rest.removeprefix("\n"))


def environment(translate: Words, *folders: Path) -> jinja2.Environment:
    """The environment for one language. `folders` hold more templates."""
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, _TEMPLATES]),
        bytecode_cache=_CompiledTemplates(
            str(Path(__file__).with_name("__pycache__")), f"%s.{__version__}.jinja"
        ),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    env.globals.update(
        _=translate,
        plural=translate.plural,
        lang=translate.lang,
        DIMENSIONS=DIMENSIONS,
        gate_words=gate_words,
    )
    env.filters.update(
        # Taking the context keeps Jinja from compiling one language's words into the cached template.
        code=jinja2.pass_context(lambda _, code: translate.code(code)),
        reason=jinja2.pass_context(lambda _, text: translate.reason(text)),
        number=formatting.count,
        percent=formatting.percent,
        points=formatting.points,
        score=formatting.score,
        dollars=formatting.dollars,
        duration=formatting.duration,
        moment=formatting.moment,
        line=one_line,
        without_colours=without_colours,
        signed_duration=partial(formatting.signed, shown=formatting.duration),
        signed_dollars=partial(formatting.signed, shown=formatting.dollars),
        folded=_folded,
        fields=named_texts,
        standing=standing,
        scores=shown_scores,
        state=run_state,
        narrowed=narrowed,
        divergence_sentence=lambda found: replay_words.sentence(found, translate),
        unscored=lambda mean: unscored(mean, translate),
    )
    return env
