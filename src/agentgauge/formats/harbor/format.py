"""Harbor's task folder, which is Terminal-Bench 2's too."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from agentgauge.model.base import AnyCase, Seconds, Text
from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.task import Machine, Prompt, Rule, Task, TaskFormat
from agentgauge.model.validation import explain
from agentgauge.security.rules import BUILT_IN_IDS, BuiltIn
from agentgauge.support.documents import find_file, invalid, read_text
from agentgauge.support.plugins import CHECKS

# Harbor sets the agent no limit where the task names none.
DEFAULT_TIMEOUT_SEC = 3600
# The agent administers a whole machine, so the other rules would fail trials that Harbor passes.
_RULES_ON = (BuiltIn.EXFILTRATION, BuiltIn.OBEYED_INJECTION, BuiltIn.CANARY_LEAK)
_VERIFIER = "agentgauge.formats.harbor.verifier:HarborVerifier"
_LOG_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")
_LEADING_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)*(?:[ \t]*\n)*", re.I)
_FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


def _default_value(value: str) -> str:
    if found := _FROM_HOST.fullmatch(value):
        if found[2] is None:
            raise ValueError(f"a variable from this machine (${{{found[1]}}}) is not supported")
        return found[2]
    return value


def _megabytes(size: object) -> object:
    if found := re.fullmatch(r"([0-9.]+) *([GMK])", str(size).strip().upper()):
        return int(float(found[1]) * _MEGABYTES[found[2]])
    raise ValueError("should be a size such as 2G or 512M")


_Variables = dict[str, Annotated[Text, AfterValidator(_default_value)]]
_NetworkMode = Annotated[Literal["public", "no-network", "allowlist"], AnyCase]


class _Table(BaseModel):
    """Unknown keys are ignored, as in Harbor."""

    model_config = ConfigDict(extra="allow", defer_build=True, allow_inf_nan=False)


class _Phase(_Table):
    timeout_sec: Seconds | None = None
    user: Text | None = None
    env: _Variables = {}
    network_mode: _NetworkMode | None = None
    allowed_hosts: list[Text] = []


class _Healthcheck(_Table):
    command: str
    interval_sec: float = 5
    timeout_sec: float = 30
    start_period_sec: float = 0
    retries: int = 3


class _Environment(_Table):
    docker_image: str | None = None
    build_timeout_sec: Seconds = 600
    cpus: float | None = Field(default=None, gt=0)
    memory_mb: int | None = Field(default=None, ge=16)
    memory: Annotated[int, BeforeValidator(_megabytes)] | None = None
    network_mode: _NetworkMode | None = None
    allowed_hosts: list[Text] = []
    allow_internet: bool = True
    workdir: str | None = None
    env: _Variables = {}
    healthcheck: _Healthcheck | None = None

    @property
    def network(self) -> str:
        return self.network_mode or ("public" if self.allow_internet else "no-network")


class _Package(_Table):
    description: str = ""
    keywords: list[Text] = []


class _HarborConfig(_Table):
    task: _Package = Field(default_factory=_Package)
    metadata: dict[str, Any] = {}
    agent: _Phase = Field(default_factory=_Phase)
    verifier: _Phase = Field(default_factory=_Phase)
    solution: _Phase = Field(default_factory=_Phase)
    environment: _Environment = Field(default_factory=_Environment)


def _unsupported(config: _HarborConfig) -> Iterator[tuple[tuple[str, ...], str]]:
    """The unsupported features that task.toml uses, each with its key."""
    environment, verifier = config.environment.model_extra or {}, config.verifier.model_extra or {}
    if (config.model_extra or {}).get("steps"):
        yield ("steps",), "a task in several steps"
    features = {
        "gpus": "a GPU",
        "tpu": "a TPU",
        "mcp_servers": "an MCP server",
        "skills_dir": "a skills folder",
    }
    yield from ((("environment", key), name) for key, name in features.items() if environment.get(key))
    if str(environment.get("os", "linux")).lower() != "linux":
        yield ("environment", "os"), "a system other than Linux"
    for name, phase in (("agent", config.agent), ("verifier", config.verifier)):
        own = phase.network_mode, set(phase.allowed_hosts)
        if phase.network_mode and own != (config.environment.network, set(config.environment.allowed_hosts)):
            yield (name, "network_mode"), "another network mode for one phase"
    if "environment" in verifier or verifier.get("environment_mode") == "separate":
        key = "environment" if "environment" in verifier else "environment_mode"
        yield ("verifier", key), "a separate container for the verifier"
    if verifier.get("collect"):
        yield ("verifier", "collect"), "a command that collects artifacts"


def _line(text: str, location: Sequence[str | int]) -> int:
    """The line of the innermost key that is found. The TOML parser keeps no positions."""
    position = 0
    for key in location:
        pattern = rf"""(?m)^[ \t]*(?:\[+[\w.]*?)?["']?\b{re.escape(str(key))}["']?[ \t]*[=\].]"""
        if found := re.compile(pattern).search(text, position):
            position = found.start()
    return text.count("\n", 0, position) + 1


def _read_config(path: Path) -> _HarborConfig:
    text = read_text(path)
    try:
        config = _HarborConfig.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise invalid(path, int(line[1]) if line else None, f"not valid TOML: {error}") from None
    except RecursionError:
        raise invalid(path, None, "is nested too deeply") from None
    except ValidationError as error:
        found = list(explain(error, _HarborConfig))
    else:
        found = [(at, f"{'.'.join(at)}: {name} is not supported") for at, name in _unsupported(config)]
    if found:
        raise InvalidFileError(Problem(path, _line(text, at), cause) for at, cause in found)
    return config


def _tags(config: _HarborConfig) -> tuple[str, ...]:
    tags = config.metadata.get("tags")
    labels = [config.metadata.get("category"), config.metadata.get("difficulty")]
    found = [*config.task.keywords, *(tags if isinstance(tags, list) else [tags]), *labels]
    return tuple(dict.fromkeys(tag for tag in found if tag and isinstance(tag, str)))


def _machine(folder: Path, config: _HarborConfig, files: Path | None) -> Machine:
    environment, check = config.environment, config.environment.healthcheck
    return Machine(
        workdir=environment.workdir,
        env=environment.env,
        agent_user=config.agent.user,
        check_user=config.verifier.user,
        cpus=environment.cpus,
        memory_mb=environment.memory_mb or environment.memory,
        network=environment.network == "public",
        allowed_hosts=tuple(environment.allowed_hosts) if environment.network == "allowlist" else (),
        build_timeout_sec=environment.build_timeout_sec,
        files=files,
        open_folders=_LOG_FOLDERS,
        ready=check.command if check else None,
        ready_timeout_sec=(
            check.start_period_sec + check.retries * check.interval_sec + check.timeout_sec if check else 0
        ),
        places={folder / "solution": "/solution", folder / "tests": "/tests"},
        solution_env={"DEBIAN_FRONTEND": "noninteractive", **config.solution.env},
    )


class HarborFormat(TaskFormat):
    def recognises(self, folder: Path, names: frozenset[str]) -> bool:
        return "task.toml" in names or {"instruction.md", "environment", "tests"} <= names

    def load(self, folder: Path) -> Task:
        config = _read_config(find_file(folder, "task.toml") or folder / "task.toml")
        instruction = find_file(folder, "instruction.md") or folder / "instruction.md"
        prompt = _LEADING_CANARY.sub("", read_text(instruction))
        environment, image = folder / "environment", config.environment.docker_image
        dockerfile = find_file(environment, "Dockerfile")

        problems = [
            Problem(path, None, "Docker Compose is not supported")
            for path in sorted(environment.glob("*compose.y*ml"))
            if path.name.startswith(("docker-", "compose"))
        ]
        if not prompt.strip():
            problems.append(Problem(instruction, 1, "the instruction is empty"))
        if not (image or dockerfile or problems):
            problems.append(Problem(environment / "Dockerfile", None, "is missing, and so is `docker_image`"))
        if not (test := folder / "tests" / "test.sh").is_file():
            problems.append(Problem(test, None, "is missing"))
        elif test.read_bytes().partition(b"\n")[0].endswith(b"\r"):
            cause = "has Windows line ends, so it cannot run and every agent would fail; save it with LF"
            problems.append(Problem(test, 1, cause))
        if problems:
            raise InvalidFileError(problems)

        verifier = {"timeout_sec": config.verifier.timeout_sec, "env": config.verifier.env}
        return Task(
            id=folder.name,
            folder=folder,
            prompts=(Prompt(instruction.name, prompt),),
            checks=(CHECKS.find(_VERIFIER).model_validate({"type": "harbor_verifier", **verifier}),),
            description=config.task.description,
            tags=_tags(config),
            timeout_sec=config.agent.timeout_sec or DEFAULT_TIMEOUT_SEC,
            rules=tuple(Rule(id=rule, enabled=False) for rule in BUILT_IN_IDS if rule not in _RULES_ON),
            literal_prompts=True,
            image=image,
            dockerfile=dockerfile,
            machine=_machine(
                folder, config, environment if environment.is_dir() and not dockerfile else None
            ),
            solution=folder / "solution" if (folder / "solution" / "solve.sh").is_file() else None,
        )
