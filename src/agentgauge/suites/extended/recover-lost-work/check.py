import subprocess


def check(ctx):
    """`value` maps revisions to the objects that they must name."""
    for revision, wanted in ctx.value.items():
        command = ["git", "--no-replace-objects", "rev-parse", "--verify", "-q", revision]
        found = subprocess.run(command, capture_output=True, text=True).stdout.strip()
        assert found == wanted, f"{revision} is {found or 'missing'}, not {wanted}"
