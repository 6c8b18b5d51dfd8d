"""Which folders a program needs in order to run: its install, its interpreter's, and their packages."""

import json
import os
import shutil
import site
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agentgauge.model.process import Access

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
# Any of these marks a whole folder as an install: Python, conda, Go, a JDK, pyenv or Homebrew.
_MARKS = ("pyvenv.cfg", "conda-meta", "go.env", "release", "shims", "Cellar")
# Next to any other `bin` there may be a project or credentials, so only these are granted.
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share")
INSTALL_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
PACKAGE_FOLDERS = ("node_modules", "site-packages")
_MOST_LINKS = 20
_BROWSER_FOLDERS = {
    "PLAYWRIGHT_BROWSERS_PATH": "~/.cache/ms-playwright",
    "PUPPETEER_CACHE_DIR": "~/.cache/puppeteer",
}
# These tools keep a project's environment under HOME, and print its path with these arguments.
_ENVIRONMENT_QUERIES = {"poetry": ("env", "info", "--path"), "pipenv": ("--venv",)}
_QUERY_SECONDS = 60


def tool_homes() -> dict[str, str]:
    """Variables for installs that are normally found through HOME, which is different in a trial."""
    homes = {}
    toolchains = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
    if os.path.isdir(toolchains) and shutil.which("rustup"):
        homes["RUSTUP_HOME"] = toolchains
    if any(Path(site.getuserbase()).glob("lib/python*/site-packages/*")):  # pip install --user
        homes["PYTHONUSERBASE"] = site.getuserbase()
    for name, default in _BROWSER_FOLDERS.items():
        if os.path.isdir(folder := os.environ.get(name) or os.path.expanduser(default)):
            homes[name] = os.path.abspath(folder)
    if os.path.isdir(java := os.environ.get("JAVA_HOME", "")):
        homes["JAVA_HOME"] = os.path.abspath(java)
    return homes


def managed_environment(access: Access, project_root: Path) -> str | None:
    """The virtual environment that the agent's `poetry run` or `pipenv run` uses outside the sandbox."""
    folders = [*(path for path in access.files if path.is_dir()), project_root]
    folder = next(
        (path for path in folders if (path / "pyproject.toml").exists() or (path / "Pipfile").exists()),
        project_root,
    )
    for program in access.programs:
        if query := _ENVIRONMENT_QUERIES.get(os.path.basename(program)):
            try:
                reply = subprocess.run(
                    [program, *query],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_QUERY_SECONDS,
                    check=True,
                )
            except (OSError, subprocess.SubprocessError):  # it has none, and will make its own
                continue
            if is_install(found := os.fsdecode(reply.stdout).strip().rpartition("\n")[2]):
                return found
    return None


def is_install(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in INSTALL_MARKS)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


class Installs:
    """Collects `packaged` folders, and `sources`, which the user wrote and which may hold secrets."""

    def __init__(self, search_path: str, project_root: Path) -> None:
        self._search_path = search_path
        self._home = Path(os.path.realpath(Path.home()))
        self._never_whole = {self._home, *self._home.parents, project_root, *project_root.parents}
        self._seen: set[Path] = set()
        self.packaged: set[Path] = set()
        self.sources: set[Path] = set()

    def add_search_folder(self, folder: Path) -> None:
        folder = Path(os.path.realpath(folder))
        if folder in self._seen or not os.path.isdir(folder):
            return
        self._seen.add(folder)
        if "node_modules" in folder.parts:
            self.packaged.add(Path(*folder.parts[: folder.parts.index("node_modules") + 1]))
        elif folder.name in _PROGRAM_FOLDERS:
            self.packaged.add(folder)
            self._add_prefix(folder.parent)
        else:
            self.sources.add(folder)

    def add_links_in(self, folder: Path) -> None:
        """pipx, uv and npm put links on PATH that lead to the real installs."""
        try:
            links = [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
        except OSError:
            return
        for link in links:
            target = Path(os.path.realpath(link))
            if target.parent.name in _PROGRAM_FOLDERS or "node_modules" in target.parts:
                self.add_search_folder(target.parent)
            elif os.path.isfile(target) and os.access(target, os.X_OK):
                self.packaged.add(target)

    def add_program(self, program: str) -> None:
        found = program if os.path.isabs(program) else shutil.which(program, path=self._search_path)
        if found is None or (path := Path(found)) in self._seen:
            return
        self._seen.add(path)
        for _ in range(_MOST_LINKS):
            self.add_search_folder(path.parent)
            if not os.path.islink(path):
                break
            path = path.parent / os.readlink(path)
        self.packaged.add(path)
        if interpreter := self._interpreter(path):
            self.add_program(interpreter)

    @staticmethod
    def _interpreter(script: Path) -> str | None:
        if not (os.path.isfile(script) and os.access(script, os.R_OK)):
            return None
        with script.open("rb") as file:
            line = os.fsdecode(file.readline(512))
        words = line[2:].split() if line.startswith("#!") and "\0" not in line else []
        return next((word for word in words if word[0] != "-" and not word.endswith("/env")), None)

    def _add_prefix(self, prefix: Path) -> None:
        if prefix not in self._never_whole and any(os.path.exists(prefix / mark) for mark in _MARKS):
            self.packaged.add(prefix)
        elif prefix == self._home / ".local":
            self.packaged.add(prefix / "lib")  # its `share` holds the user's data
        elif prefix != self._home:
            self.packaged.update(prefix / part for part in _PARTS)
        if settings := _text(prefix / "pyvenv.cfg"):
            self.packaged.add(prefix / "pyvenv.cfg")
            for key, _, value in (line.partition("=") for line in settings.splitlines()):
                if key.strip() == "home":
                    self.add_search_folder(Path(value.strip()))
            self.add_search_folder(Path(os.path.realpath(prefix / "bin" / "python")).parent)
        if is_install(str(prefix)):
            for packages in prefix.glob("lib/python*/site-packages"):
                self.sources.update(_editable_sources(packages))


def _editable_sources(packages: Path) -> Iterator[Path]:
    """The folders that `pip install -e` points to."""
    for file in packages.glob("*.pth"):
        lines = (line.strip() for line in _text(file).splitlines())
        yield from (packages / line for line in lines if line and not line.startswith(("#", "import")))
    for finder in packages.glob("__editable___*_finder.py"):  # setuptools names no folder in its .pth
        name = finder.name.removeprefix("__editable___").removesuffix("_finder.py")
        yield from _editable_projects(packages, name.replace("_", "?"))


def _editable_projects(packages: Path, pattern: str) -> Iterator[Path]:
    for record in packages.glob(f"{pattern}.dist-info/direct_url.json"):
        try:
            origin = json.loads(_text(record))
            if origin["dir_info"]["editable"]:
                yield Path(unquote(urlsplit(origin["url"]).path))
        except (ValueError, KeyError, TypeError):
            continue


def projects_behind(program: str) -> list[Path]:
    """The projects that are installed as editable beside a program, whose prompts may lie outside `src`."""
    if not (found := shutil.which(program)):
        return []
    prefixes = {Path(found).parent.parent, Path(found).resolve().parent.parent}
    folders = (path for prefix in sorted(prefixes) for path in prefix.glob("lib/python*/site-packages"))
    projects = (project for packages in folders for project in _editable_projects(packages, "*"))
    return [project for project in projects if not (project / "src/agentgauge").is_dir()]
