"""Works out which files are the agent's own, and which paths a run's processes may read and write.

Landlock and mounts can only grant, so a folder that holds something hidden is split into its other entries.
"""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from agentgauge.model.hiding import WhyHidden
from agentgauge.model.process import OwnFiles, SandboxSettings
from agentgauge.sandbox import environment
from agentgauge.sandbox.file_search import Kind, list_folder
from agentgauge.sandbox.installs import PACKAGE_FOLDERS, Installs, is_install, tool_homes
from agentgauge.sandbox.recognition import HISTORIES
from agentgauge.sandbox.survey import FolderScan

PACKAGE = Path(__file__).parent.parent
INTERPRETER = re.compile(r"(python|node|ruby|perl|bash|sh|java|deno|bun)[0-9.]*")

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
_INSTALLED = re.compile(
    r"(/usr(/local)?)?/(s?bin|lib\w*|share|include)(/.*)?|/(etc|dev|proc|sys|snap|nix)(/.*)?"
)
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


def _histories(folder: str) -> Iterator[str]:
    for name in HISTORIES:
        if os.path.lexists(path := os.path.join(folder, name)):
            yield path
    if os.path.isfile(pointer := os.path.join(folder, ".git")) and os.access(pointer, os.R_OK):
        # A worktree or submodule, whose history lies elsewhere.
        target = Path(folder, Path(pointer).read_text(errors="replace").removeprefix("gitdir:").strip())
        yield str(target.parent.parent if target.parent.name == "worktrees" else target)


@dataclass(frozen=True)
class Grants:
    """Real paths. Within each list, no path lies inside another."""

    read: list[str]
    listed: list[str]  # folders that can be listed, as imports need, though their files cannot be read
    write: list[str]
    hidden: set[str]
    # Splitting /etc or site-packages takes hundreds of rules, and each slows the start of every process.
    # Where mounts can mask what is hidden in them, the shorter list will do.
    masks: list[str]
    read_if_masked: list[str]
    reasons: dict[str, str] = field(default_factory=dict)  # for what `confinement.read` could uncover

    def allows(self, path: str) -> bool:
        return is_under(path, set(self.read))


class _Planner:
    def __init__(self, settings: SandboxSettings) -> None:
        self.settings = settings
        self.project = os.path.realpath(settings.project_root)
        self.too_broad = set(lineage(os.path.realpath(Path.home()))) | _real(["/tmp", "/var/tmp"])
        self.packaged: set[str] = set()
        self.allowed = self.configured(settings.confinement.read)
        self.sources = set(self.allowed)
        self.listed: set[str] = set()
        self.search_folders: set[str] = set()
        self.write = self.configured(settings.confinement.write)
        self.always_hidden = _real([*settings.hidden, settings.work_dir])
        self.always_hidden |= self.configured(settings.confinement.deny)
        for file in settings.access.files:
            for path in (os.path.abspath(file), os.path.realpath(file)):
                self.add_source(path if os.path.isdir(path) else os.path.dirname(path))
            self.packaged |= _real([file]) if os.path.isfile(file) else set()

    def configured(self, paths: Iterable[str]) -> set[str]:
        return _real(os.path.join(self.project, os.path.expanduser(path)) for path in paths)

    def add_source(self, folder: Path | str) -> None:
        folder = os.path.realpath(folder)
        if folder not in self.too_broad:
            self.sources.add(folder)
        elif folder == self.project:  # a script finds its sibling modules, and no more of the user's home
            self.listed.add(folder)
            self.packaged.update(
                e.path for e in list_folder(folder) if e.name.endswith((".py", ".js", ".mjs"))
            )

    def add_host(self, python: str) -> None:
        """Grant the system folders, and the installs that PATH and the agent's programs lead to."""
        access = self.settings.access
        folders = [*filter(os.path.isabs, (access.search_path or "").split(":")), *environment.search_path()]
        installs = Installs(":".join(folders), Path(self.project))
        system = _real([*_SYSTEM, *_MORE_SYSTEM])
        self.search_folders = _real(folders)
        for folder in self.search_folders:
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

    def own_roots(self) -> set[str]:
        """The granted files and folders that are the agent's own, not those of the system or an install."""
        files = self.settings.access.files
        interpreters = {str(file) for file in files if INTERPRETER.fullmatch(file.name)}
        beside_programs = self.search_folders | {
            os.path.dirname(path) for path in (*interpreters, *_real(interpreters))
        }
        own = {
            path
            for path in (self.sources - beside_programs) | _real(set(map(str, files)) - interpreters)
            if not _INSTALLED.fullmatch(path) and not any(map(_holds_packages, lineage(path)))
        }
        granted = self.sources | self.packaged
        own = {path for path in own if is_under(path, granted)}
        own |= {path for path in granted if is_under(path, {self.project})}
        if is_under(self.project, granted):
            own.add(self.project)
        return _outermost({path for path in own if not is_under(path, self.always_hidden | {str(PACKAGE)})})

    def survey(self, roots: dict[str, Kind], *, cache: bool = True) -> OwnFiles:
        access = self.settings.access
        named = _real([*access.files, *filter(os.path.isabs, access.programs)])
        skipped = {*self.always_hidden, str(PACKAGE), "/dev", *_SYSTEM, *_MORE_SYSTEM}
        settings = self.settings if cache else replace(self.settings, cache=None)
        survey = FolderScan(settings, skipped, self.allowed, named, self.write)
        return replace(survey.walk(sorted(roots.items())), roots=sorted(roots))

    def own_files(self) -> OwnFiles:
        return self.survey({root: self.kind_of(root) for root in self.own_roots()})

    def kind_of(self, root: str) -> Kind:
        above = takewhile(lambda folder: folder != self.project, lineage(root))
        return Kind.INSTALL if any(map(_holds_packages, above)) else Kind.OWN

    def plan(self, *, singly: bool = True) -> Grants:
        settings = self.settings
        granted = self.packaged | self.sources | self.write
        own = settings.own_files or self.own_files()
        # Also search the writable folders, and those that only checks and hooks need.
        rest = {root: self.kind_of(root) for root in self.own_roots()}
        for folder in _outermost(self.sources | self.write) - rest.keys():
            rest[folder] = Kind.UNVERSIONED if is_under(folder, {self.project}) else Kind.FOREIGN
        done = self.always_hidden | set(own.roots)
        more = self.survey(
            {root: kind for root, kind in rest.items() if not is_under(root, done)}, cache=False
        )
        reasons = dict.fromkeys(self.env_files_outside(), WhyHidden.KEY_FILE.value) | more.hidden | own.hidden

        masks = _installed_secrets(granted)
        hidden = masks | self.always_hidden | reasons.keys()
        hidden |= _real(path for up in _parents(hidden) | reasons.keys() for path in _histories(up))
        listings = more.listings | own.listings if singly else {}
        split = _parents(hidden) | listings.keys()
        listed = self.listed | {folder for folder in granted & split if not is_under(folder, hidden)}
        unmasked = {path for path in hidden if not is_under(path, masks)}
        # Files that the config grants inside a hidden folder, such as `.aws/config`.
        inside = (path for path in self.allowed if is_under(path, set(reasons)) and os.path.isfile(path))
        excepted = sorted(path for path in inside if not is_under(path, masks | self.always_hidden))
        read, read_if_masked = (
            _split_around(granted, paths, listings) + excepted for paths in (hidden, unmasked)
        )
        return Grants(
            read=read,
            listed=sorted(_outermost(listed)),
            write=_split_around(self.write, hidden, {}),
            hidden=hidden,
            masks=sorted(_outermost(masks)),
            read_if_masked=read_if_masked,
            reasons=reasons,
        )

    def env_files_outside(self) -> set[str]:
        """The `.env` files above the project, where libraries look, and at the top of each install."""
        folders = (self.packaged - set(_SYSTEM)) | set(lineage(self.project))
        found = (path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/.env*"))
        return _real(path for path in found if not is_install(path)) - self.allowed


def _holds_packages(folder: str) -> bool:
    return os.path.basename(folder) in PACKAGE_FOLDERS or is_install(folder)


def _installed_secrets(granted: set[str]) -> set[str]:
    """Paths to mask: the bundled suites, also in the agent's own environment, and root's secrets."""
    above = [f"{glob.escape(folder)}/{up}" for folder in granted for up in _ABOVE_A_PACKAGE]
    patterns = [f"{glob.escape(str(PACKAGE))}/suites", *(f"{folder}agentgauge/suites" for folder in above)]
    patterns += _SYSTEM_SECRETS if os.geteuid() == 0 else ()
    return _real(path for pattern in patterns for path in glob.glob(pattern))


def _parents(paths: set[str]) -> set[str]:
    return {folder for path in paths for folder in lineage(os.path.dirname(path))}


def _split_around(granted: set[str], hidden: set[str], listings: Mapping[str, list[str]]) -> list[str]:
    """Split each folder that holds something hidden, or that has a listing, into its entries."""
    split = _parents(hidden | listings.keys()) | listings.keys()
    waiting = [path for path in _outermost(granted) if os.path.exists(path) and not is_under(path, hidden)]
    whole = []
    while waiting:
        if (path := waiting.pop()) not in split:
            whole.append(path)
        elif path in listings:
            waiting += [entry for entry in listings[path] if entry not in hidden]
        else:
            waiting += [e.path for e in list_folder(path) if e.path not in hidden and not e.is_symlink()]
    return sorted(whole)


def find_own_files(settings: SandboxSettings) -> OwnFiles:
    """The agent's own files. They decide its version, and what any sandbox or cluster node lets it read."""
    planner = _Planner(settings)
    if settings.access.programs and settings.kind != "container":
        planner.add_host(environment.OWN_PYTHON)
    return planner.own_files()


def hidden_files(settings: SandboxSettings) -> dict[str, str]:
    """What is hidden among the agent's own files, and why. Paths in the project are relative to it."""
    own, project = settings.own_files or OwnFiles(), os.path.realpath(settings.project_root)
    fixed = dict.fromkeys(_real([*settings.hidden, settings.work_dir]), WhyHidden.ALWAYS.value)
    fixed |= dict.fromkeys(_real(settings.confinement.deny), WhyHidden.DENIED.value)
    roots, outermost = set(own.roots), _outermost(set(fixed))
    found = {path: fixed[path] for path in outermost if is_under(path, roots) and os.path.exists(path)}
    return {path.removeprefix(f"{project}/"): why for path, why in sorted((own.hidden | found).items())}


def exposed_since(before: OwnFiles, now: OwnFiles) -> list[str]:
    """The answers that appeared during a run in folders that were granted whole, as in a large project."""
    hidden, keys = set(before.hidden), (WhyHidden.KEY, WhyHidden.KEY_FILE)
    new = [path for path, reason in now.hidden.items() if path not in hidden and reason not in keys]
    if not new:
        return []
    readable = set(_split_around(set(before.roots), hidden, before.listings))
    return sorted(path for path in new if is_under(path, readable))


def host_grants(settings: SandboxSettings, python: str) -> Grants:
    planner = _Planner(settings)
    planner.add_host(python)
    return planner.plan()


def agent_file_grants(settings: SandboxSettings) -> Grants:
    """Only the agent's own files, in as few paths as possible, for a container or another machine."""
    planner = _Planner(settings)
    planner.sources -= {folder for folder in planner.sources if _SYSTEM_PROGRAMS.fullmatch(folder)}
    return planner.plan(singly=False)
