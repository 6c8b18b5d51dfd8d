"""The digests that tell whether two runs had the same agent, environment and scoring."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from agentgauge.model.gate import ScoringChange
from agentgauge.model.process import OwnFiles, SandboxSettings
from agentgauge.model.redaction import Redactor, is_secret
from agentgauge.sandbox import environment
from agentgauge.sandbox.env_files import read_settings
from agentgauge.sandbox.file_search import read_samples
from agentgauge.sandbox.grants import INTERPRETER, is_under, lineage
from agentgauge.sandbox.recognition import is_env_file
from agentgauge.sandbox.survey import is_unversioned
from agentgauge.scoring.judge import rubric
from agentgauge.support.digests import content_digest, data_digest, file_digest
from agentgauge.support.plugins import CONNECTORS, EVALUATORS, HOOKS
from agentgauge.trial.setup import RunSetup, ScoringSetup

CONFIG = "its config"
_LOCAL_RECORD = re.compile(r"^\.\./|\.dist-info/|\.pyc,|\.pth,|editable")


@dataclass(frozen=True, slots=True)
class AgentVersion:
    """A digest of an agent's config and own files, and the digest of each of them by name."""

    digest: str | None = None  # None where the agent can change unseen, as a remote service can
    parts: dict[str, str] = field(default_factory=dict, repr=False)


def agent_version(setup: RunSetup) -> AgentVersion:
    agent, sandbox = setup.agent, setup.sandbox
    parts = {CONFIG: setup.config_digest} | _installed_parts(sandbox)
    parts |= _file_parts(sandbox.own_files or OwnFiles(), sandbox.project_root)
    fingerprint = CONNECTORS.find(agent.connector).fingerprint(agent, sandbox)
    parts |= fingerprint.parts
    known = fingerprint.complete
    if package := sandbox.access.package:  # one that only containers have may be any release
        known = f"the installed {os.path.basename(package.program)}" in parts or sandbox.kind != "container"
    return AgentVersion(data_digest(parts) if known or agent.version is not None else None, parts)


def _file_parts(own: OwnFiles, project_root: Path) -> dict[str, str]:
    """The digest of each own file, under a name that is the same in another checkout."""
    project = os.path.realpath(project_root)
    inside = f"{project}/"
    parts = {}
    for path, digest in (own.digests | _env_file_digests(own)).items():
        if path.startswith(inside):
            parts[path.removeprefix(inside)] = digest
            continue
        root = next((folder for folder in lineage(path) if folder in own.roots), path)
        if is_under(project, {root}):
            name = os.path.relpath(path, project)
        else:
            name = f".../{os.path.relpath(path, os.path.dirname(root) if root == path else root)}"
        parts[name] = "".join(sorted([parts.get(name, ""), digest]))
    return parts


def _env_file_digests(own: OwnFiles) -> dict[str, str]:
    """Of the settings other than keys in each hidden `.env` file, which the agent can read."""
    digests = {}
    for path in own.hidden:
        if is_env_file(name := os.path.basename(path)) and not is_unversioned(name):
            settings = [
                setting
                for setting in (read_settings(path) or {}).items()
                if not is_secret(*setting) and not setting[0].startswith(("AGENTGAUGE_", "GCAGENTEVAL_"))
            ]
            if settings:
                digests[path] = data_digest(sorted(settings))
    return digests


def _installed_parts(sandbox: SandboxSettings) -> dict[str, str]:
    """The agent's programs and scripts that are installed, and so not among its own files."""
    access, own = sandbox.access, sandbox.own_files or OwnFiles()
    folders = [*environment.search_path(), os.path.dirname(environment.OWN_PYTHON)]
    search_path = access.search_path or ":".join(folders)
    programs = [] if sandbox.kind == "container" and not access.package else access.programs
    parts: dict[str, str] = {}
    for path in filter(None, [*(shutil.which(name, path=search_path) for name in programs), *access.files]):
        name, real = os.path.basename(path), Path(os.path.realpath(path))
        with contextlib.suppress(OSError):
            if INTERPRETER.fullmatch(name):
                # With no files of its own, the agent is one of the interpreter's packages.
                parts |= _python_packages(Path(path).parent.parent, every=not own.digests and name[0] == "p")
            elif real.is_file() and str(real) not in own.digests and str(real) not in own.hidden:
                content = read_samples(str(real), real.stat().st_size)
                # A script's first line names where its interpreter lies on this machine.
                content = content.partition(b"\n")[2] if content.startswith(b"#!") else content
                parts[f"the installed {name}"] = data_digest([content_digest(content), *_manifests(real)])
                parts |= _python_packages(real.parent.parent, script=real.name)
    return parts


def _manifests(program: Path) -> Iterator[str]:
    """The package.json of a program that npm installed, which holds its version."""
    if "node_modules" in program.parts:
        files = (folder / "package.json" for folder in program.parents)
        if file := next(filter(Path.is_file, files), None):
            yield content_digest(file.read_bytes())


def _python_packages(prefix: Path, *, every: bool = False, script: str | None = None) -> dict[str, str]:
    """An environment's packages that were built from a folder or repository, or that provide `script`."""
    parts = {}
    for info in prefix.glob("lib/python*/site-packages/*.dist-info"):
        name = info.name.partition("-")[0]
        wanted = every or (info / "direct_url.json").exists()
        if name != "agentgauge" and (wanted or script) and (info / "RECORD").exists():
            record = (info / "RECORD").read_text(errors="replace")
            if wanted or f"/bin/{script}," in record:
                # The other lines differ with the installer and the place.
                lines = [line for line in record.splitlines() if not _LOCAL_RECORD.search(line)]
                parts[f"the package {name}"] = data_digest([info.name, sorted(lines)])
    return parts


def changed_parts(noted: Sequence[dict[str, str]], now: dict[str, str]) -> list[str]:
    """The names of the parts whose digest matches none of those recorded earlier."""
    names = set(now).union(*noted) if noted else ()
    return sorted(name for name in names if all(then.get(name) != now.get(name) for then in noted))


def environment_digest(sandbox: SandboxSettings) -> str:
    """Digest of the image, or of the interpreter of checks, whichever the sandbox uses."""
    if sandbox.kind == "container":
        return data_digest(["image", sandbox.image])
    python = sandbox.check_python
    return data_digest(["check_python", python and python.replace(str(sandbox.project_root), "")])


def scoring_parts(setup: ScoringSetup) -> dict[ScoringChange, str]:
    """Digests of everything that affects scoring, apart from the tasks. API keys are left out."""
    judge = None
    if settings := setup.judge:
        address = urlsplit(settings.base_url.strip())
        endpoint = [address.netloc.rpartition("@")[2].lower(), address.path.rstrip("/")]
        instructions = [rubric.answer_instructions(""), rubric.process_instructions(rubric.DEFAULT_RUBRIC)]
        request = [
            settings.model,
            settings.dialect,
            settings.extra_body,
            settings.headers,
            settings.max_trace_chars,
        ]
        judge = [Redactor(setup.secrets).data([endpoint, request]), instructions, setup.grade_process]
    plugins = [*map(HOOKS.find, setup.hooks), *map(EVALUATORS.find, setup.evaluators)]
    rules = [rule.model_dump(exclude_defaults=True, exclude={"description"}) for rule in setup.rules]
    parts: dict[ScoringChange, str] = {
        "judge": data_digest(judge),
        "rules": data_digest([rules, setup.hooks, setup.evaluators, list(map(_source_digest, plugins))]),
    }
    if isinstance(setup, RunSetup) and (user := setup.user):
        from agentgauge.trial.simulated_user import GUIDELINES  # its HTTP client is slow to import

        parts["user"] = data_digest([user.model, Redactor(setup.secrets).data(user.extra_body), GUIDELINES])
    return parts


def _source_digest(plugin: type) -> str | None:
    file = getattr(sys.modules.get(plugin.__module__), "__file__", None)
    return file_digest(file) if file and os.path.isfile(file) else None
