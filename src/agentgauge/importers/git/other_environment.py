"""The `environment` of a project that is not Python: its manifests and install command."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

from agentgauge.support.trees import files_under

# At any depth, since a workspace installs from the manifests of all its members.
_MANIFEST = re.compile(
    r"(?:^|/)(?:package(?:-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-(?:lock|workspace)\.yaml|\.npmrc"
    r"|\.yarnrc(?:\.yml)?|\.pnpmfile\.cjs|go\.(?:mod|sum|work(?:\.sum)?)|Cargo\.(?:toml|lock)|pom\.xml"
    r"|Gemfile(?:\.lock)?)$|^\.yarn/(?:releases|plugins|patches)/|^patches/|^(?:vendor/)?[^/]*\.tgz$"
)
_GO_VARIABLES = {"GOMODCACHE": "{environment}/go", "GOFLAGS": "-modcacherw"}
# By the version of the lock file's format, for a project that does not name its package manager.
_PNPM_RELEASES, _YARN_RELEASES = {"5": "7", "6": "8"}, {"4": "2", "5": "3", "6": "3"}


def other_environment(checkout: Path, setup: str | None, time: datetime) -> dict[str, Any]:
    files = [
        path
        for path, file in files_under(checkout).items()
        if _MANIFEST.search(path) and "node_modules/" not in path and not file.is_symlink()
    ]
    if setup is None:
        setup = _node_setup(checkout, files, time) or ("go mod download" if "go.mod" in files else "")
    if not setup:
        return {}
    return {"setup": setup, "files": files} | ({"env": _GO_VARIABLES} if "go.mod" in files else {})


def _node_setup(checkout: Path, files: list[str], time: datetime) -> str:
    """Scripts are off, because the project's own would need its code, which the environment never holds."""

    def find(name: str, pattern: str) -> str:
        found = name in files and re.search(pattern, (checkout / name).read_text(errors="replace"))
        return found[1] if found else ""

    manager, _, version = find("package.json", r'"packageManager"\s*:\s*"(\w+@\d[\w.-]*)').partition("@")
    if "pnpm-lock.yaml" in files and manager in ("", "pnpm"):
        version = version or _PNPM_RELEASES.get(find("pnpm-lock.yaml", r"lockfileVersion: '?(\d+)"), "10")
        return f"npx --yes pnpm@{version} install --frozen-lockfile --ignore-scripts"
    if "yarn.lock" in files and manager in ("", "yarn"):
        if not (lock_version := find("yarn.lock", r"(?m)^__metadata:\s+version: (\d+)")):
            return "npx --yes yarn@1 install --frozen-lockfile --ignore-scripts"
        version = version or _YARN_RELEASES.get(lock_version, "4")
        no_scripts = "--skip-builds" if version.startswith("2") else "--mode=skip-build"
        # Plug'n'Play would tie the packages to the environment's folder.
        yarn = f"YARN_NODE_LINKER=node-modules npx --yes --package=@yarnpkg/cli-dist@{version} yarn"
        # The locked versions are kept anyway, and --immutable also refuses a change of formatting.
        return f"YARN_ENABLE_IMMUTABLE_INSTALLS=0 {yarn} install {no_scripts}"
    if "package-lock.json" in files or "npm-shrinkwrap.json" in files:
        return "npm ci --ignore-scripts"
    # A later release of the project, which a dependency may bring in, would hold the fix.
    return f"npm install --ignore-scripts --before={time.isoformat()}" if "package.json" in files else ""
