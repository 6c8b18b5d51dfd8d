from types import SimpleNamespace

from agentgauge.regression.selection import RunChoice, Wanted, by_trial_time, pick


def run(name, tasks, penalty=0, whole=False, siblings=()):
    return RunChoice(name, penalty, whole, "suite", set(tasks), siblings)


def test_a_sound_run_comes_first_then_the_wanted_variant_then_coverage():
    runs = [
        run("flawed", "abc", penalty=1),
        run("other model", "abc", siblings=[{"model": "m"}]),
        run("one task", "a"),
        run("two tasks", "ab"),
        run("whole suite then", "a", whole=True),
    ]
    wanted = Wanted("suite", set("abc"), {"model": "m"})
    for end in range(1, len(runs) + 1):
        assert pick(runs[:end], wanted) == runs[end - 1].run
    assert pick([*runs, run("older", "abc")], wanted) == "whole suite then"
    assert pick(runs, wanted._replace(suite="another")) == "two tasks"
    assert pick([], wanted) is None


def test_a_rescored_run_takes_the_place_of_its_original_even_a_deleted_one():
    originals = {"9": "8", "8": "2", "7": "4", "6": "0", "5": None, "3": None, "2": None, "1": None}
    listings = [SimpleNamespace(run=SimpleNamespace(id=a, rescored_from=b)) for a, b in originals.items()]
    assert "".join(each.run.id for each in by_trial_time(listings)) == "57398216"
