import base64
import gzip
import json
import re

import junitparser
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.scripted_model import Fault, Raw, ScriptedModel, by_turn, calls


def parse_spans(text):
    def as_base64(fields):
        ids = {key: fields[key] for key in fields.keys() & {"traceId", "spanId", "parentSpanId"}}
        return fields | {key: base64.b64encode(bytes.fromhex(value)).decode() for key, value in ids.items()}

    request = ParseDict(json.loads(text, object_hook=as_base64), ExportTraceServiceRequest())
    return list(request.resource_spans[0].scope_spans[0].spans)


def values(span):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}


@pytest.fixture
def tasks(project):
    project.task("good")
    project.task("bad <&> ]]>", checks=[{"type": "answer_equals", "value": "<b>\x1b"}])
    return project


def test_spans_are_read_by_the_protocols_own_classes(tasks):
    with ScriptedModel(by_turn(calls("write_file", path="out.txt", content="hello"), "Done.")) as model:
        tasks.env |= {"AGENTGAUGE_BASE_URL": model.url, "AGENTGAUGE_MODEL": "m"}
        tasks.run("--otlp", "out/spans.json", agent="api")
    spans = parse_spans((tasks.root / "out/spans.json").read_text())
    assert [span.name for span in spans] == ["eval.task", "chat m", "execute_tool write_file", "chat m"] * 2
    bad, good = spans[0], spans[4]
    assert values(good).items() >= {"task.id": "good", "pass": True}.items()
    assert values(bad).items() >= {"pass": False, "failure.category": "check_failed"}.items()
    assert (bad.status.code, bad.events[0].name) == (2, "exception")
    assert values(spans[1])["gen_ai.usage.input_tokens"] == 100
    assert len({span.span_id for span in spans}) == 8
    for child in spans[5:]:
        assert (child.trace_id, child.parent_span_id) == (good.trace_id, good.span_id)
        assert good.start_time_unix_nano <= child.start_time_unix_nano <= child.end_time_unix_nano
        assert child.end_time_unix_nano <= good.end_time_unix_nano


def test_spans_go_to_a_collector_and_a_failure_to_deliver_only_warns(tasks):
    tasks.env["OTEL_EXPORTER_OTLP_HEADERS"] = "x-team=a%20b"
    with ScriptedModel([Raw([b"{}"], "application/json"), Fault(500)]) as collector:
        options = ["run", "--dry-run", "--otlp", collector.url.removesuffix("/v1")]
        assert not tasks.cli(*options).stderr
        assert "500" in tasks.cli(*options).stderr
    request = collector.requests[0]
    assert (request.path, request.headers["x-team"]) == ("/v1/traces", "a b")
    assert request.headers["content-type"] == "application/x-protobuf"
    (resource,) = ExportTraceServiceRequest.FromString(request.content).resource_spans
    assert [len(span.trace_id) for span in resource.scope_spans[0].spans] == [16, 16]
    assert "warning" in tasks.cli("run", "--dry-run", "--otlp", "tasks/good/prompt.txt/spans.json").stderr


def test_a_busy_collector_is_asked_again_and_rejected_spans_are_reported(tasks):
    partly = Raw([b'{"partialSuccess": {"rejectedSpans": "2"}}'], "application/json")
    with ScriptedModel([Fault(429, headers={"Retry-After": 0}), Fault(503), partly]) as collector:
        assert "rejected 2 spans" in tasks.cli("run", "--dry-run", "--otlp", collector.origin).stderr
    assert len({request.content for request in collector.requests}) == 1 and len(collector.requests) == 3


def test_the_standard_variables_say_where_spans_go_and_how(tasks):
    with ScriptedModel([Raw([b"{}"], "application/json")]) as collector:
        tasks.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url.removesuffix("/v1") + "/team/",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-key=general",
            "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "x-key=own",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_SERVICE_NAME": "evals",
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=other,team=a%2Cb",
        }
        assert not tasks.cli("run", "--dry-run").stderr
        tasks.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
        assert "use http/protobuf" in tasks.cli("run", "--dry-run").stderr
        tasks.env["OTEL_SDK_DISABLED"] = "true"
        assert not tasks.cli("run", "--dry-run").stderr
    (request,) = collector.requests
    assert (request.path, request.headers["x-key"]) == ("/team/v1/traces", "own")
    sent = gzip.decompress(request.content)
    assert len(parse_spans(sent)) == 2
    resource = json.loads(sent)["resourceSpans"][0]["resource"]["attributes"]
    named = {item["key"]: item["value"]["stringValue"] for item in resource}
    assert (named["service.name"], named["team"]) == ("evals", "a,b")


def test_junit_is_read_by_junitparser(tasks):
    tasks.task("broken", checks=[])
    tasks.shell_agent(r"printf hello > out.txt; printf '\001]]>'")
    tasks.run("--agent", "noop", "--junit", "junit.xml", code=3)
    suites = list(junitparser.JUnitXml.fromfile(str(tasks.root / "junit.xml")))
    assert [(s.name, s.tests, s.failures, s.errors) for s in suites] == [("sh", 3, 1, 1), ("noop", 3, 2, 1)]
    results = {case.name: [type(result).__name__ for result in case.result] for case in suites[0]}
    assert results == {"bad <&> ]]>": ["Failure"], "broken": ["Error"], "good": []}


def test_an_agent_that_never_got_going_is_said_so_everywhere(tasks):
    tasks.task("broken", checks=[])
    tasks.shell_agent("exit 1")
    shown = tasks.cli("run", "--agent", "sh", "--junit", "junit.xml", code=3).stdout
    assert "1 error outside the agent's control, so the rate could be 0% to 33.3%" in shown
    written = ["junit.xml", "results/sh/report.md", "results/sh/report.html"]
    junit, *reports = ((tasks.root / name).read_text() for name in written)
    for text in (shown, junit, *reports):
        assert "set-up is the likely cause" in text
        assert "agentgauge doctor --agent sh" in text
    assert 'name="pass_rate_bounds" value="0% to 33.3%"' in junit


def test_faults_of_scoring_are_said_everywhere(project):
    project.task(
        checks=[{"type": "python", "script": "check.py"}],
        files={"check.py": "def check(ctx):\n    open('absent')\n"},
    )
    project.shell_agent(
        """echo '{"kind": "OUTPUT", "content": "done"}' > {sandbox}/trace.jsonl""",
        params={"trace_file": "{sandbox}/trace.jsonl"},
    )
    with ScriptedModel([Fault(401)]) as judge:
        project.write("config/app.yaml", {"judges": {"j": {"base_url": judge.url, "model": "m"}}})
        shown = project.cli("run", "--judge", "j", "--repeat", 2, "--junit", "junit.xml", code=3).stdout
    written = ["junit.xml", "results/sh/report.md", "results/sh/report.html"]
    for text in (shown, *((project.root / name).read_text() for name in written)):
        assert re.search("The judge was unavailable in 2 trials: .*401.*agentgauge rescore", text)
        assert "raised in every trial, so it may be broken" in text
    (suite,) = junitparser.JUnitXml.fromfile(str(project.root / "junit.xml"))
    assert suite.errors == 1
