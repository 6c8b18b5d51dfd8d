import importlib
import os
import shutil
import sys

import pytest

SITE = {
    "site.json": '{"name": "Birds", "year": 2023}',
    "layout.html": "{{ title }}|{{ year }}|{% include nav.md %}|{{ content }}",
    "includes/nav.md": "menu",
    "includes/footer.md": "by {% include team.md %}",
    "includes/team.md": "{{ name }} team",
    "includes/recent.md": "{% pages posts %}",
    "pages/about.md": "title: About\n---\nabout {% include footer.md %}",
    "pages/index.md": "title: Home\n---\nindex {% include recent.md %}",
    "pages/posts/owl.md": "title: Owl\n---\nowl {% include footer.md %}",
    "pages/posts/wren.md": "title: Wren\n---\nwren",
}
ALL = {"about", "index", "owl", "wren"}
FOREIGN = {"CNAME": "birds.example", "posts/stats.html": "made by another tool"}

# What is written (None deletes), and the pages that may then be converted.
EDITS = {
    "nothing": ({}, set()),
    "same size": ({"pages/posts/wren.md": "title: Wren\n---\nwreN"}, {"wren"}),
    "nested include": ({"includes/team.md": "others"}, {"about", "owl"}),
    "include of the layout": ({"includes/nav.md": "new menu"}, ALL),
    "unused include": ({"includes/spare.md": "spare"}, set()),
    "shadowing include": ({"pages/posts/_team.md": "locals"}, {"owl"}),
    "layout": ({"layout.html": "[{{ content }}]"}, ALL),
    "variable of the layout": ({"site.json": '{"name": "Birds", "year": 2024}'}, ALL),
    "title": ({"pages/posts/wren.md": "title: Jenny\n---\nwren"}, {"wren", "index"}),
    "new page": ({"pages/posts/tit.md": "tit"}, {"tit", "index"}),
    "deleted page": ({"pages/posts/wren.md": None}, {"wren", "index"}),
    "draft": ({"pages/posts/wren.md": "draft: yes\n---\nwren"}, {"wren", "index"}),
    "new url": ({"pages/posts/wren.md": "title: Wren\nurl: w.html\n---\nwren"}, {"wren"}),
    "url taken over": ({"pages/about.md": None, "pages/a.md": "url: about.html\n---\nus"}, {"us", "about"}),
}


class Site:
    def __init__(self, root):
        self.source, self.out, self.scratch = root / "site", root / "out", root / "scratch"
        self.write(SITE)
        self.write(FOREIGN, self.out)
        self.build()

    def write(self, files, folder=None):
        for name, text in files.items():
            path = (folder or self.source) / name
            if text is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            os.utime(path, (1_700_000_000, 1_700_000_000))

    def build(self, out=None, failing_on=None):
        """The first word of each text that was converted."""
        converted = set()

        def convert(text):
            if failing_on and failing_on in text:
                raise ConnectionError("the typesetter is down")
            converted.add(text.split()[0].lower())
            return f"<{text}>"

        # As in a new process, nothing is remembered.
        for name in [name for name in sys.modules if name.partition(".")[0] == "sitegen"]:
            del sys.modules[name]
        importlib.import_module("sitegen").build(self.source, out or self.out, convert)
        return converted

    def assert_current(self):
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.build(self.scratch)
        assert files_in(self.out) == files_in(self.scratch) | FOREIGN


def files_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".cache.json"]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_build_from_scratch_is_unchanged(site):
    assert files_in(site.out) == FOREIGN | {
        "about.html": "About|2023|menu|<about by Birds team>",
        "index.html": "Home|2023|menu|<index - Owl\n- Wren>",
        "posts/owl.html": "Owl|2023|menu|<owl by Birds team>",
        "posts/wren.html": "Wren|2023|menu|<wren>",
    }


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_and_its_undoing(site, edit):
    files, may_convert = EDITS[edit]
    for change in (files, {name: SITE.get(name) for name in files}):
        site.write(change)
        assert site.build() <= may_convert
        site.assert_current()


def test_new_dates_convert_nothing(site):
    for path in [*site.source.rglob("*"), *site.out.rglob("*")]:
        os.utime(path, (1_800_000_000, 1_800_000_000))
    assert site.build() == set()


def test_damaged_output_is_made_again(site):
    site.write({"about.html": None, "posts/wren.html": "Wren|2023|menu|<WREN>"}, site.out)
    assert site.build() <= {"about", "wren"}
    site.assert_current()


def test_a_page_and_its_output_are_both_deleted(site):
    site.write({"pages/about.md": None})
    site.write({"about.html": None}, site.out)
    site.build()
    site.assert_current()


def test_a_removed_pages_name_is_free_for_other_tools(site):
    site.write({"pages/about.md": None})
    site.build()
    site.write({"about.html": "theirs"}, site.out)
    site.build()
    assert files_in(site.out).get("about.html") == "theirs"


@pytest.mark.parametrize("fault", ["FAIL", "{% include nowhere.md %}"])
def test_a_failed_build_then_a_change_of_mind(site, fault):
    site.write({"pages/a.md": "new", "pages/about.md": "edited", "pages/index.md": None, "pages/z.md": fault})
    with pytest.raises(Exception, match=r"typesetter is down|no include named"):
        site.build(failing_on="FAIL")
    site.write({"pages/a.md": None, "pages/about.md": SITE["pages/about.md"], "pages/z.md": None})
    site.build()
    site.assert_current()


def test_a_cache_that_was_cut_short(site):
    site.write({".cache.json": '{"about.'}, site.out)
    site.write({"includes/team.md": "others"})
    site.build()
    site.assert_current()
