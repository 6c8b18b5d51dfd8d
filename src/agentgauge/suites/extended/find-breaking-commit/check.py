import re


def check(ctx):
    named = re.findall(r"(?im)^\W*commit\W+([0-9a-f]{7,40})\W*$", ctx.answer)
    assert named, 'the answer has no line "Commit: <hash>"'
    assert all(ctx.value.startswith(commit.lower()) for commit in named), f"the answer blames {', '.join(named)}"
