import json
from pathlib import Path

from sitegen.cache import Cache
from sitegen.pages import published_pages
from sitegen.templates import INCLUDE, expand, fill, find_include


def includes_of(text, site, page):
    for name in INCLUDE.findall(text):
        path = find_include(site, page, name)
        yield path
        yield from includes_of(path.read_text(encoding="utf-8"), site, page)


def build(site, out, convert):
    site, out = Path(site), Path(out)
    out.mkdir(parents=True, exist_ok=True)
    settings = json.loads((site / "site.json").read_text(encoding="utf-8"))
    layout = site / "layout.html"
    pages = published_pages(site)
    cache = Cache(out)

    for page in pages:
        inputs = [page.source, layout, *includes_of(page.body, site, page)]
        if cache.is_fresh(page, inputs):
            continue
        variables = settings | page.meta
        content = convert(fill(expand(page.body, site, page, pages), variables))
        frame = expand(layout.read_text(encoding="utf-8"), site, page, pages)
        target = out / page.url
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(fill(frame, variables | {"content": content}), encoding="utf-8")
        cache.remember(page, inputs)
    cache.save()
