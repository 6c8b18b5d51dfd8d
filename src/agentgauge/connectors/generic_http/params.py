"""The `params` of a `generic_http` agent."""

import json
import re
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from agentgauge.connectors.workspace_tools import ToolParams
from agentgauge.llm.providers import Address
from agentgauge.llm.retries import DEFAULT_RETRIES
from agentgauge.model.base import AnyCase, Text, Written

_UNQUOTED = re.compile(r'\{"(prompt|\w*messages|\w+_id|round|model)": null\}')


@cache
def compiled_path(path: str) -> Any:
    import jsonpath  # AG-UI needs no paths

    try:
        return jsonpath.compile(path)
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{path!r} is not a JSONPath: {error.message}") from None


def _valid(path: str) -> str:
    compiled_path(path)
    return path


def _as_rule(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


JsonPath = Annotated[str, AfterValidator(_valid)]


class EventRule(Written):
    """Picks values out of the events that meet its conditions."""

    path: JsonPath = "$"
    event: Text | None = None
    """The name of the SSE event."""
    when: dict[JsonPath, JsonValue] = {}
    """Paths, and the values that they must hold."""


class CallRule(EventRule):
    """These paths start at each value that `path` picks."""

    name: JsonPath = "$.name"
    input: JsonPath = "$.input"
    id: JsonPath = "$.id"
    output: JsonPath | None = None
    """Where a call holds its own result."""


class ResultRule(EventRule):
    content: JsonPath = "$.content"
    id: JsonPath = "$.id"
    error: JsonPath = "$.error"


AnyRule = Annotated[EventRule, BeforeValidator(_as_rule, json_schema_input_type=EventRule | str)]


class Events(Written):
    text: AnyRule | None = None
    """Pieces of the answer, which are joined."""
    answer: AnyRule | None = None
    """The whole answer. The last one counts, and outranks `text`."""
    reasoning: AnyRule | None = None
    tool_call: (
        Annotated[CallRule, BeforeValidator(_as_rule, json_schema_input_type=CallRule | str)] | None
    ) = None
    tool_result: (
        Annotated[ResultRule, BeforeValidator(_as_rule, json_schema_input_type=ResultRule | str)] | None
    ) = None
    usage: AnyRule | None = None
    """An object of token counts. The last one of a reply counts."""
    conversation_id: AnyRule | None = None
    """Becomes {conversation_id} in later requests."""
    error: AnyRule | None = None
    done: AnyRule | None = None
    """The last event. Where it is set, a reply without one counts as cut."""

    @model_validator(mode="after")
    def _finds_the_answer(self) -> Self:
        if not (self.text or self.answer):
            raise ValueError("needs `text` or `answer`, to say where the answer is")
        return self


class GenericHttpParams(ToolParams):
    base_url: Address
    """The full address. It may hold placeholders."""
    method: Annotated[Literal["post", "put", "get"], AnyCase] = "post"
    headers: dict[str, Text] = {}
    request: dict[str, JsonValue] | list[JsonValue] | None = None
    """The JSON body, in place of AG-UI's. Its strings may hold placeholders."""
    events: Events | None = None
    """How to read the reply, where it is no stream of AG-UI, the Vercel AI SDK or LangGraph."""
    state: JsonValue = {}
    """The AG-UI state that each trial starts from."""
    forwarded_props: JsonValue = {}
    max_retries: int = Field(default=DEFAULT_RETRIES, ge=0, le=100)
    """For 429 and no connection only."""

    @field_validator("request", mode="before")
    @classmethod
    def _parsed_template(cls, template: Any) -> Any:
        if isinstance(template, str):
            try:
                template = json.loads(template)
            except (ValueError, RecursionError):
                raise ValueError("should be a mapping, or JSON with each placeholder in a string") from None
        if bare := _UNQUOTED.search(json.dumps(template, default=str)):
            raise ValueError(f'YAML reads {{{bare[1]}}} as a mapping; write "{{{bare[1]}}}" in quotes')
        return template

    @model_validator(mode="after")
    def _sends_the_prompt(self) -> Self:
        if self.method == "get" and self.request is not None:
            raise ValueError("a GET has no body; put {prompt} in `base_url` and remove `request`")
        sent = json.dumps([self.base_url, self.headers, self.request])
        if not self.speaks_ag_ui and not re.search(r'\{prompt\}|"\{(ui_)?messages\}"', sent):
            raise ValueError('the prompt is never sent; put "{prompt}" or "{messages}" in `request`')
        return self

    @property
    def runs_client_tools(self) -> bool:
        return self.speaks_ag_ui and not self.events

    @property
    def speaks_ag_ui(self) -> bool:
        """Whether the request is AG-UI's."""
        return self.request is None and self.method != "get"
