import json
from pathlib import Path

from sitegen.cache import Cache
from sitegen.pages import published_pages
from sitegen.templates import expand, fill


def build(site, out, convert):
    site, out = Path(site), Path(out)
    out.mkdir(parents=True, exist_ok=True)
    settings = json.loads((site / "site.json").read_text(encoding="utf-8"))
    layout = (site / "layout.html").read_text(encoding="utf-8")
    pages = published_pages(site)
    cache = Cache(out)

    # Only `convert` is slow, so all else is done afresh. Nothing is written until every page is ready.
    made = {}
    for page in pages:
        variables = settings | page.meta
        content = cache.converted(fill(expand(page.body, site, page, pages), variables), convert)
        made[page.url] = fill(expand(layout, site, page, pages), variables | {"content": content})

    for url in set(cache.outputs) - set(made):
        (out / url).unlink(missing_ok=True)
    cache.save(list(made))
    for url, html in made.items():
        (out / url).parent.mkdir(parents=True, exist_ok=True)
        (out / url).write_text(html, encoding="utf-8")
