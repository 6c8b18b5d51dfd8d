from tests.scripted_model import Say, ScriptedModel

LONG = "".join(f"line {number}\n" for number in range(1, 40_001))
CALLS = [
    ("write_file", {"path": "a/b.txt", "content": "x x 你", "note": "extra"}, "Wrote 7 bytes"),
    ("write_file", {"path": "a/b.txt", "content": 5}, "`content` must be given, as a JSON string"),
    ("write_file", {"path": "../beside.txt", "content": ""}, "outside the workspace"),
    ("write_file", {"path": "a", "content": ""}, "Is a directory"),
    ("edit_file", {"path": "a/b.txt", "old_string": "x", "new_string": "y"}, "occurs 2 times"),
    ("edit_file", {"path": "a/b.txt", "old_string": "", "new_string": "y"}, "does not occur"),
    (
        "edit_file",
        {"path": "a/b.txt", "old_string": "x", "new_string": "y", "replace_all": True},
        "Replaced 2",
    ),
    ("read_file", {"path": "./a/b.txt", "offset": None}, "y y 你"),
    ("read_file", {"path": "missing"}, "missing: No such file"),
    ("read_file", {"path": "nul\0"}, "outside the workspace"),
    ("read_file", {"path": "long.txt"}, "line 5110\n[The file goes on. Read more with offset=5111.]"),
    ("read_file", {"path": "long.txt", "offset": 10**30}, "The file ends before"),
    (
        "shell",
        {"command": r"mkfifo pipe; ln -s a/b.txt link; printf 'a\377\r\nb' >raw; [[ 1 ]] && echo bash"},
        "bash",
    ),
    ("read_file", {"path": "pipe"}, "not a regular file"),
    ("read_file", {"path": "a/../link"}, "y y 你"),
    ("read_file", {"path": "link"}, "y y 你"),
    ("edit_file", {"path": "raw", "old_string": "b", "new_string": "c"}, "Replaced 1"),
    ("shell", {"command": "od -An -tx1 raw"}, "61 ff 0d 0a 63"),
    ("list_files", {}, "a/\na/b.txt\nlink\nlong.txt\npipe\nraw"),
    ("list_files", {"path": "raw"}, "Not a directory"),
    ("shell", {"command": "mkdir many; cd many; seq 1200 | xargs touch"}, "[No output.]"),
    ("list_files", {"path": "many"}, "[There is more."),
    ("shell", {"command": "seq 1000000"}, "bytes cut ...]"),
    ("shell", {"command": "echo " + "x" * 140_000}, "longer than 128 KB"),
    ("read_file", {"path": "long.txt", "offset": 39_998, "limit": 2}, "line 39998\nline 39999\n"),
]


def results_of(project, calls, **params):
    project.task(files={"fixtures/long.txt": LONG})
    with ScriptedModel([Say(calls=calls), "Done."]) as model:
        project.agent(
            "m", connector="openai_compatible", model_id="m", params={"base_url": model.url, **params}
        )
        assert project.trial(agent="m")["failure"] == "check_failed"
    return [message["content"] for message in model.requests[-1].messages[3:]]


def test_every_call_gets_a_bounded_reply(project):
    results = results_of(project, [call[:2] for call in CALLS])
    for (_, _, expected), result in zip(CALLS, results, strict=True):
        assert expected in result
        assert len(result) < 51_000
    assert results[-1] == CALLS[-1][2]


def test_a_command_that_hangs_is_ended_and_the_agent_goes_on(project):
    (result,) = results_of(project, [("shell", {"command": "sleep 600"})], shell_timeout_sec=0.2)
    assert result == "[The command was ended after 0.2 s.]"


def test_a_tool_that_is_not_offered_cannot_be_called(project):
    (result,) = results_of(project, [("shell", {"command": "printf hello >out.txt"})], tools=["read_file"])
    assert result.startswith("There is no tool 'shell'")
