"""Packs an installed program with its interpreter and libraries into a folder that runs in any Linux image.

It also runs as a script in the container that installs a program, so it needs only the standard library.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

# A native program starts itself again by its own path, so it needs these where it was linked to find them.
SYSTEM_LIBRARIES = "libraries.json"
# The CLIs' shell tools rely on these, which a small image lacks.
_HELPERS = ("bash", "ps", "pgrep")
_LINKED = re.compile(r"(?m)^\t(?:(\S+) => )?(/.+) \(0x")
_LOADED_LATER = ("libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2", "libgcc_s.so.1")
_UNNEEDED = re.compile(r"(site|dist)-packages|test|idlelib|tkinter|_tkinter.*|config-3.*|.*\.opt-\d\.pyc")
# Prints where a Python's parts lie, and the packages that one of its scripts needs.
_DESCRIBE_PYTHON = """
import importlib.metadata as metadata, json, os, re, sys
plain = lambda name: re.sub(r"[-_.]+", "-", name).lower()
installed = {plain(d.metadata["Name"] or ""): d for d in metadata.distributions()} if sys.argv[1] else {}
waiting = [name for name, d in installed.items() if any(e.name == sys.argv[1] for e in d.entry_points)]
tops = set()
while waiting:
    if found := installed.pop(waiting.pop(), None):
        tops |= {str(found.locate_file(f.parts[0])) for f in found.files or () if f.parts[0] != ".."}
        waiting += [plain(re.match(r"[\\w.-]+", r)[0]) for r in found.requires or ()]
print(json.dumps([os.path.realpath(sys.executable), os.path.dirname(os.__file__), sorted(tops)]))
"""


def _place_file(source: str | Path, target: str | Path) -> None:
    source = os.path.realpath(source)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    mode = os.stat(source).st_mode
    if mode & 0o004:  # the image chooses the user
        with contextlib.suppress(OSError):  # another file system, or another user's file
            os.link(source, target)
            return
    shutil.copy2(source, target)
    os.chmod(target, 0o755 if mode & 0o100 else 0o644)


def _place_tree(source: Path, target: Path, unneeded: re.Pattern[str] | None = None) -> None:
    if source.is_file():
        _place_file(source, target)
    for entry in os.scandir(source) if source.is_dir() else ():
        if entry.is_symlink():  # not followed, since it may lead to the user's own files
            target.mkdir(parents=True, exist_ok=True)
            (target / entry.name).symlink_to(os.readlink(entry))
        elif not (unneeded and unneeded.fullmatch(entry.name)):
            _place_tree(Path(entry.path), target / entry.name, unneeded)


def _libraries(binaries: Iterable[str | Path]) -> dict[str, str]:
    """The paths of the shared libraries by their names, and of the loader by the empty name."""
    listed = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    found: dict[str, str] = {}
    for name, path in _LINKED.findall(listed):
        found.setdefault("" if "/" in name else name, path)
    beside_libc = os.path.dirname(found.get("libc.so.6", "/nowhere/"))
    later = {name: f"{beside_libc}/{name}" for name in _LOADED_LATER}
    return {name: path for name, path in later.items() if os.path.exists(path)} | found


def _first_line(program: Path) -> list[str]:
    """The words after `#!`, without `env` and options. None for a native program."""
    with program.open("rb") as file:
        line = os.fsdecode(file.readline(512))
    words = line[2:].split() if line.startswith("#!") else []
    return [word for word in words if word[0] != "-" and not word.endswith("/env")]


class _Bundle:
    def __init__(self, folder: Path, place: str) -> None:
        self._folder, self._place = folder, place

    def _script(self, name: str, text: str) -> None:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    def _add_libraries(self, binaries: Iterable[str | Path]) -> dict[str, str]:
        libraries = _libraries(binaries)
        for name, path in libraries.items():
            if not (target := self._folder / "lib" / (name or "loader")).exists():
                _place_file(path, target)
        return libraries

    def _with_own_loader(self, binary: str | Path, name: str, modules: Iterable[Path] = ()) -> str:
        """Adds a program, and gives the command that runs it with nothing of the image's."""
        _place_file(binary, self._folder / name)
        is_dynamic = "" in self._add_libraries([binary])
        if modules := list(modules):
            self._add_libraries(modules)
        loader = f"{self._place}/lib/loader --library-path {self._place}/lib " if is_dynamic else ""
        return f"{loader}{self._place}/{name}"

    def native(self, program: Path) -> str:
        _place_file(program, self._folder / "native" / program.name)
        paths = {name or "loader": path for name, path in self._add_libraries([program]).items()}
        (self._folder / SYSTEM_LIBRARIES).write_text(json.dumps(paths))
        return shlex.quote(f"{self._place}/native/{program.name}")

    def script(self, program: Path) -> str:
        _place_file(program, self._folder / "script" / program.name)
        return shlex.quote(f"{self._place}/script/{program.name}")

    def node(self, interpreter: str, script: Path) -> str:
        parts, root, modules = script.parts, script, []
        if "node_modules" in parts:
            end = parts.index("node_modules") + 1
            if parts[end - 2] == "lib":  # a global package holds its own dependencies
                end += 2 if parts[end].startswith("@") else 1
            root = Path(*parts[:end])
            modules = list(root.rglob("*.node"))
        _place_tree(root, self._folder / "package" / root.name)
        binary = _output([interpreter, "--print", "process.execPath"])
        command = self._with_own_loader(binary, "runtime/node", modules)
        # Under a loader, Node takes that for itself, and could not start a copy of itself.
        (self._folder / "start.cjs").write_text(f"process.execPath = {json.dumps(f'{self._place}/node')}")
        self._script("node", f'exec {command} --use-bundled-ca --require {self._place}/start.cjs "$@"')
        return shlex.join([f"{self._place}/node", f"{self._place}/package/{script.relative_to(root.parent)}"])

    def python(self, interpreter: str, script: Path | None) -> str:
        described = _output([interpreter, "-c", _DESCRIBE_PYTHON, script.name if script else ""])
        binary, standard, packages = json.loads(described)
        _place_tree(Path(standard), self._folder.joinpath("runtime", *Path(standard).parts[-2:]), _UNNEEDED)
        for path in map(Path, packages):
            _place_tree(path, self._folder / "packages" / path.name)
        modules = [*Path(standard).glob("lib-dynload/*.so")]
        modules += (module for path in packages for module in Path(path).rglob("*.so"))
        needed = [module for module in modules if not _UNNEEDED.fullmatch(module.name)]
        command = self._with_own_loader(binary, "runtime/bin/python", needed)
        if script is None:
            return command
        self.script(script)
        start = (
            f"import runpy, site; site.addsitedir('{self._place}/packages'); "
            f"runpy.run_path({f'{self._place}/script/{script.name}'!r}, run_name='__main__')"
        )
        (self._folder / "start.py").write_text(start)
        return f"{command} -I {self._place}/start.py"

    def finish(self, command: str) -> None:
        for name in _HELPERS:
            if (helper := shutil.which(name)) and not _first_line(Path(helper)):
                self._script(f"helpers/{name}", f'exec {self._with_own_loader(helper, f"bin/{name}")} "$@"')
        self._script("run", f'export PATH="$PATH:{self._place}/helpers"\nexec {command} "$@"')
        for folder, _, names in os.walk(self._folder):
            os.chmod(folder, 0o755)
            for name in {"start.py", "start.cjs"}.intersection(names):
                os.chmod(f"{folder}/{name}", 0o644)


def _output(command: list[str]) -> str:
    return subprocess.run(command, cwd="/", capture_output=True, text=True, check=True).stdout.strip()


def pack(program: Path, folder: Path, place: str) -> None:
    """Fills the folder. Once it is mounted at `place`, its file `run` is the program."""
    bundle, program = _Bundle(folder, place), program.resolve()
    interpreter = next(iter(_first_line(program)), "")
    kind = os.path.basename(interpreter)
    if not interpreter:
        is_python = program.name.startswith("python")
        bundle.finish(bundle.python(str(program), None) if is_python else bundle.native(program))
    elif kind.startswith("node"):
        bundle.finish(bundle.node(interpreter, program))
    elif kind.startswith("python"):
        bundle.finish(bundle.python(interpreter, program))
    else:
        bundle.finish(bundle.script(program))


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
