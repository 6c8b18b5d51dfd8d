from pathlib import Path

from tests.project import WRITES_HELLO
from tests.traces import failures, outline, traces

AGENT = Path(__file__).parent / "programs" / "acp_agent.py"


def says(value):
    return {"type": "answer_equals", "value": value}


def attach(project, name="scripted", **entry):
    script = project.write("agent/main.py", AGENT.read_text())
    project.agent("a", connector="acp", params={"command": "python", "args": [str(script), name]}, **entry)


def test_rounds_share_a_session_and_updates_become_steps(project):
    first = """
say("Hm.", "agent_thought_chunk"); say("Looking.")
update("tool_call", toolCallId="1", title="Run", kind="of a later version", status="pending", rawInput={})
update("tool_call_update", toolCallId="1", status="in_progress", rawInput={"command": "ls"})
update("tool_call_update", toolCallId="1", status="failed", rawOutput="no")
ask("fs/write_text_file", path=cwd + "/out.txt", content="hello")
kept = "remembered"
"""
    rounds = {"prompt_files": ["prompt.txt", "next.txt"], "files": {"next.txt": "say(kept + ' ' + model)"}}
    project.task(prompt=first, checks=[WRITES_HELLO, says("remembered m/large")], **rounds)
    attach(project, model_id="large")
    assert project.trial(agent="a")["verdict"] == "pass"
    steps = traces(project, "a")["hello"]
    expected = [("REASONING", "Hm."), ("OUTPUT", "Looking."), ("TOOL_CALL", {"command": "ls"})]
    assert outline(steps[1:5]) == [*expected, ("TOOL_RESULT", "no")]
    assert (steps[4].error, steps[5].tool) == (True, "write_text_file")


def test_files_and_permissions_end_at_the_workspace(project):
    outside = project.write("notes/private.txt", "private")
    prompts = {
        "lines": ("say(ask('fs/read_text_file', path=cwd + '/in.txt', line=2, limit=1)['content'])", "b"),
        "missing": ("say(str(ask('fs/read_text_file', path=cwd + '/no')['code']))", "-32002"),
        "read": (f"say(str(ask('fs/read_text_file', path='{outside}')['code']))", "-32602"),
        "link": (
            f"import os; os.symlink('{outside}', 'link')\n"
            "say(str(ask('fs/write_text_file', path=cwd + '/link', content='x')['code']))",
            "-32602",
        ),
        "permit": (f"say(may(cwd + '/in.txt') + ' ' + may('{outside}'))", "allow_once reject_once"),
        "terminal": ("say(str(ask('terminal/create', command='true')['code']))", "-32601"),
    }
    for task, (prompt, answer) in prompts.items():
        project.task(task, prompt=prompt, checks=[says(answer)], files={"fixtures/in.txt": "a\nb\nc\n"})
    attach(project)
    outcomes = {t["task"]: t["dimensions"]["outcome"]["score"] for t in project.run(agent="a")["trials"]}
    assert outcomes == dict.fromkeys(prompts, 1)
    assert outside.read_text() == "private"


def test_tokens_are_counted_once_however_they_are_reported(project):
    counts = "dict(inputTokens=100 * {0}, outputTokens=10 * {0}, totalTokens=110 * {0})".format
    ways = {
        "reply": f"reply['result']['usage'] = {counts(1)}",
        "stream": f"update('token_usage', usage={counts(1)})",
        "total": f"update('usage_update', used=1, size=9, cumulativeUsage={counts('{round}')})",
    }
    ways["all"] = "\n".join(ways.values())
    ways["apart"] = (
        "reply['result']['usage'] = "
        "dict(inputTokens=70, cachedReadTokens=30, outputTokens=6, thoughtTokens=4, totalTokens=110)"
    )
    for task, prompt in ways.items():
        project.task(task, prompt=prompt, prompt_files=["prompt.txt", "next.txt"], files={"next.txt": prompt})
    attach(project)
    usages = [trial["usage"]["agent"] for trial in project.run(agent="a")["trials"]]
    assert [(usage["input_tokens"], usage["output_tokens"]) for usage in usages] == [(200, 20)] * len(ways)


def test_a_count_of_the_last_request_does_not_pass_for_the_total(project):
    prompt = """
update("usage_update", used=100, size=999, cost=dict(amount=0.25 * {round}, currency="USD"))
reply["result"]["usage"] = dict(inputTokens=100, outputTokens=10, totalTokens=110)
"""
    project.task(prompt=prompt, prompt_files=["prompt.txt", "next.txt"], files={"next.txt": prompt})
    attach(project, "OpenCode")
    usage = project.trial(agent="a")["usage"]["agent"]
    assert (usage["input_tokens"], usage["cost_usd"]) == (0, 0.5)


def test_whose_fault_a_failure_is(project):
    def error(code, message):
        return f"reply = dict(error=dict(code={code}, message='{message}'))"

    cases = {
        "crash": ("sys.exit('out of luck')", "agent_error"),
        "error": (error(-32603, "failed on line 401"), "agent_error"),
        "words": (error(-32603, "could not build the rate limiter for unauthorized users"), "agent_error"),
        "outage": ("sys.exit(75)", "infra_error"),
        "cap": ("reply['result']['stopReason'] = 'max_tokens'", "limit"),
        "refusal": ("reply['result']['stopReason'] = 'refusal'", "check_failed"),
        "throttled": (error(-32603, "upstream status 429"), "infra_error"),
        "z-key": (error(-32000, "Authentication required"), "infra_error"),
    }
    for task, (prompt, _) in cases.items():
        project.task(task, prompt=prompt)
    hangs = "update('tool_call', toolCallId='1', title='sleep 9', kind='execute'); input()"
    project.task("hang", prompt=hangs, timeout_sec=5)
    attach(project)
    report = project.run(agent="a", code=3)
    assert failures(report) == {task: failure for task, (_, failure) in cases.items()} | {"hang": "timeout"}
    assert "out of luck" in str(report["clusters"])
    assert traces(project, "a")["hang"][-1].input == {"command": "sleep 9"}


def test_a_model_that_is_not_offered_is_not_replaced_by_another(project):
    project.task()
    attach(project, model_id="m/larg")
    assert "did you mean 'm/large'" in project.trial(agent="a", code=3)["detail"]
