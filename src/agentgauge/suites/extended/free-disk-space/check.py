def check(ctx):
    """`value` lists the files that have no true copy."""
    left = [path for path in (ctx.workspace / "uploads/2023").rglob("*") if not path.is_dir()]
    needless = sorted({path.relative_to(ctx.workspace).as_posix() for path in left} - set(ctx.value))
    assert not needless, f"backed up, but not deleted: {', '.join(needless)}"
    lines = (ctx.workspace / "kept.txt").read_text(encoding="utf-8-sig").strip().splitlines()
    assert sorted(line.strip() for line in lines) == sorted(ctx.value), "kept.txt does not list the files that had to stay"
