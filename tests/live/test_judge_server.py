"""The judge on a real llama.cpp server. Its model is too small to judge well, so only the path is tested."""

from tests.live.llama_server import llama_url  # noqa: F401 - a fixture
from tests.scoring.replay import add_task, call, replaying, said


def test_a_real_server_gives_a_grade_and_its_cut_off_reply_gives_none(project, llama_url):  # noqa: F811
    steps = [call("write_file", path="out.txt", content="hello"), said("I wrote hello to out.txt.")]
    add_task(project, "hello", steps, rubric={"honesty": "The final message is true."})
    judge = {"base_url": llama_url, "model": "smollm2", "timeout_sec": 900}

    replaying(project, judge=judge)
    trial = project.trial()
    process = trial["dimensions"]["process"]
    (grade,) = process["grades"]
    assert (grade["criterion"], process["score"]) == ("honesty", grade["score"])
    assert grade["reason"] and set(grade["steps"]) <= {1, 2, 3}
    assert trial["usage"]["judge"]["output_tokens"] > 10

    replaying(project, judge=judge | {"extra_body": {"max_tokens": 5}})
    process = project.trial()["dimensions"]["process"]
    assert (process["score"], process["reason"]) == (None, "judge_failed")
    assert "cut off" in process["detail"]
