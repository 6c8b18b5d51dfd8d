def check(ctx):
    """Either kind of quotation mark will do."""
    for name, lines in ctx.value.items():
        html = (ctx.workspace / "templates" / name).read_text(encoding="utf-8-sig")
        assert html.replace('"', "'").strip().splitlines() == lines, f"templates/{name} is not as expected"
