"""What a run's processes may read: what is granted, less what is hidden. Worked out once a run.

Landlock and mounts can only grant, so a folder that holds something hidden is split into its other entries.
"""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agentgauge.model.errors import UsageError
from agentgauge.model.process import SandboxSettings
from agentgauge.sandbox import environment
from agentgauge.sandbox.installs import Installs, is_install, tool_homes

PACKAGE = Path(__file__).parent.parent
MAX_SEARCHED_ENTRIES = 2_000_000

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/proc", "/sys", "/snap")
_MORE_SYSTEM = (
    "/nix/store",
    "/gnu/store",
    "/var/lib/dpkg",
    "/var/lib/ca-certificates",
    "/var/cache/fontconfig",
)
# root owns these, so it needs no capability to read them.
_SYSTEM_SECRETS = ("/etc/*shadow*", "/etc/ssh/*_key", "/etc/ssl/private", "/etc/sudoers*", "/etc/krb5.keytab")
_SYSTEM_PROGRAMS = re.compile(r"(/usr(/local)?)?/s?bin|/etc")
_HISTORIES = (".git", ".hg", ".jj", ".svn")
_PACKAGE_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__", *_HISTORIES})
_ABOVE_A_PACKAGE = ("", "python*/site-packages/", "lib/python*/site-packages/")
_VERSION_FILES = (".python-version", ".tool-versions", ".node-version", ".ruby-version")


def _real(paths: Iterable[Path | str]) -> set[str]:
    return {os.path.realpath(path) for path in paths}


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while path != "/":
        path = os.path.dirname(path)
        yield path


def is_under(path: str, folders: set[str]) -> bool:
    return not folders.isdisjoint(lineage(path))


def _outermost(paths: set[str]) -> set[str]:
    return {path for path in paths if path == "/" or not is_under(os.path.dirname(path), paths)}


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_env_file(entry: os.DirEntry[str]) -> bool:
    # A virtual environment is often called .env too.
    return entry.name.lower().startswith(".env") and not is_install(entry.path)


def _search_for_env_files(folders: set[str], hidden: set[str]) -> Iterator[str]:
    skipped = hidden | {"/dev", *_SYSTEM, *_MORE_SYSTEM}
    waiting, seen, count = sorted(folders), set(), 0
    while waiting:
        if (folder := waiting.pop()) in seen or folder in skipped:
            continue
        seen.add(folder)
        entries = _entries(folder)
        if (count := count + len(entries)) > MAX_SEARCHED_ENTRIES:
            raise UsageError(
                f"the folders that the agent may read hold more than {MAX_SEARCHED_ENTRIES:,} entries, too "
                f"many to search for .env files (reached at {folder}); grant less, or list it under `deny`"
            )
        packaged = folder not in folders and any(e.name in ("pyvenv.cfg", "conda-meta") for e in entries)
        for entry in entries:
            if _is_env_file(entry):
                yield entry.path
            elif not packaged and entry.name not in _PACKAGE_FOLDERS and entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)


def _histories(folder: str) -> Iterator[str]:
    for name in _HISTORIES:
        if os.path.lexists(path := os.path.join(folder, name)):
            yield path
    if os.path.isfile(pointer := os.path.join(folder, ".git")) and os.access(pointer, os.R_OK):
        # A worktree or submodule, whose history lies elsewhere.
        target = Path(folder, Path(pointer).read_text(errors="replace").removeprefix("gitdir:").strip())
        yield str(target.parent.parent if target.parent.name == "worktrees" else target)


@dataclass(frozen=True)
class Grants:
    """Real paths, none inside another of its list."""

    read: list[str]
    listed: list[str]  # names show, since an import needs them; contents do not
    write: list[str]
    hidden: set[str]
    # Splitting /etc or site-packages takes hundreds of rules, and each slows the start of every process.
    # Where mounts can mask what is hidden in them, the shorter list will do.
    masks: list[str]
    read_if_masked: list[str]

    def allows(self, path: str) -> bool:
        return is_under(path, set(self.read))


class _Planner:
    def __init__(self, settings: SandboxSettings) -> None:
        self.settings = settings
        self.project = os.path.realpath(settings.project_root)
        self.too_wide = set(lineage(os.path.realpath(Path.home()))) | _real(["/tmp", "/var/tmp"])
        self.packaged: set[str] = set()
        self.sources = self.configured(settings.confinement.read)
        self.listed: set[str] = set()
        for file in settings.access.files:
            for path in (os.path.abspath(file), os.path.realpath(file)):
                self.add_source(path if os.path.isdir(path) else os.path.dirname(path))
            self.packaged |= _real([file]) if os.path.isfile(file) else set()

    def configured(self, paths: Iterable[str]) -> set[str]:
        return _real(os.path.join(self.project, os.path.expanduser(path)) for path in paths)

    def add_source(self, folder: Path | str) -> None:
        folder = os.path.realpath(folder)
        if folder not in self.too_wide:
            self.sources.add(folder)
        elif folder == self.project:  # a script finds its sibling modules, and no more of the user's home
            self.listed.add(folder)
            self.packaged.update(e.path for e in _entries(folder) if e.name.endswith((".py", ".js", ".mjs")))

    def add_host(self, python: str) -> None:
        """The system, and the installs behind PATH and the programs."""
        access = self.settings.access
        folders = [*filter(os.path.isabs, (access.search_path or "").split(":")), *environment.search_path()]
        installs = Installs(":".join(folders), Path(self.project))
        system = _real([*_SYSTEM, *_MORE_SYSTEM])
        for folder in _real(folders):
            installs.add_search_folder(Path(folder))
            if not is_under(folder, system) or folder == "/usr/local/bin":
                installs.add_links_in(Path(folder))
        for program in (*access.programs, python, environment.OWN_PYTHON):
            installs.add_program(program)
        certificates = ":".join(os.environ.get(name, "") for name in environment.CERTIFICATES).split(":")
        versions = (Path(up, name) for up in lineage(self.project) for name in _VERSION_FILES)
        homes = (f"{home}/lib" if name == "PYTHONUSERBASE" else home for name, home in tool_homes().items())
        self.packaged |= system | _real(
            [*installs.packaged, *versions, *homes, *filter(None, certificates), PACKAGE]
        )
        if os.path.islink("/etc/resolv.conf"):  # its target is replaced whenever the network changes
            resolver = os.path.realpath("/etc/resolv.conf")
            self.packaged.add(resolver if resolver.count("/") < 3 else os.path.dirname(resolver))
        for source in _real(installs.sources):
            if not is_under(source, system) or is_under(source, {self.project}):
                self.add_source(source)

    def plan(self) -> Grants:
        settings = self.settings
        write = self.configured(settings.confinement.write)
        granted = self.packaged | self.sources | write
        masks = _installed_secrets(granted)
        hidden = (
            masks | _real([*settings.hidden, settings.work_dir]) | self.configured(settings.confinement.deny)
        )
        searched = self.sources | write | ({self.project} if is_under(self.project, granted) else set())
        secrets = set(_search_for_env_files({f for f in searched if not is_under(f, hidden)}, hidden))
        for folder in (self.packaged - set(_SYSTEM)) | set(lineage(self.project)):
            secrets.update(glob.glob(f"{glob.escape(folder)}/.env*"))
        secrets = {path for path in secrets if not is_install(path)}
        hidden |= _real([*secrets, *(path for up in _holders(hidden | secrets) for path in _histories(up))])
        listed = self.listed | {
            folder for folder in granted & _holders(hidden) if not is_under(folder, hidden)
        }
        return Grants(
            read=_carve(granted, hidden),
            listed=sorted(_outermost(listed)),
            write=_carve(write, hidden),
            hidden=hidden,
            masks=sorted(_outermost(masks)),
            read_if_masked=_carve(granted, {path for path in hidden if not is_under(path, masks)}),
        )


def _installed_secrets(granted: set[str]) -> set[str]:
    """The bundled suites, of which the agent's own environment may hold a second copy; and root's files."""
    above = [f"{glob.escape(folder)}/{up}" for folder in granted for up in _ABOVE_A_PACKAGE]
    patterns = [f"{glob.escape(str(PACKAGE))}/suites", *(f"{folder}agentgauge/suites" for folder in above)]
    patterns += _SYSTEM_SECRETS if os.geteuid() == 0 else ()
    return _real(path for pattern in patterns for path in glob.glob(pattern))


def _holders(paths: set[str]) -> set[str]:
    return {folder for path in paths for folder in lineage(os.path.dirname(path))}


def _carve(granted: set[str], hidden: set[str]) -> list[str]:
    split = _holders(hidden)
    waiting = [path for path in _outermost(granted) if os.path.exists(path) and not is_under(path, hidden)]
    whole = []
    while waiting:
        if (path := waiting.pop()) not in split:
            whole.append(path)
        else:
            waiting += [e.path for e in _entries(path) if e.path not in hidden and not e.is_symlink()]
    return sorted(whole)


def host_grants(settings: SandboxSettings, python: str) -> Grants:
    planner = _Planner(settings)
    planner.add_host(python)
    return planner.plan()


def agent_file_grants(settings: SandboxSettings) -> Grants:
    """The agent's own files alone, for a container, whose system folders come from its image."""
    planner = _Planner(settings)
    planner.sources -= {folder for folder in planner.sources if _SYSTEM_PROGRAMS.fullmatch(folder)}
    return planner.plan()
