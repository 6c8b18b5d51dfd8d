"""The user's package indexes and mirrors: the only part of their setup that an installer is given."""

import configparser
import contextlib
import netrc
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_VARIABLES = re.compile(
    r"(?i)(?:UV|PIP|CARGO|MAVEN|COREPACK|YARN|npm_config)_\w+|NETRC"
    r"|GO(?:PROXY|PRIVATE|SUMDB|NOSUMDB|FLAGS|TOOLCHAIN)"
)
# These name the user's own caches and installs, or are for publishing.
_WITHHELD = re.compile(r"(?i).*(?:CACHE|HOME|_DIR|FOLDER|PREFIX|PYTHON|PUBLISH).*|CARGO_REGISTRY_TOKEN")
_CONFIG_FILES = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".pip/pip.conf", ".config/pip/pip.conf", ".config/uv/uv.toml"),
    *(".config/go/env", ".cargo/config.toml", ".m2/settings.xml", ".gemrc", ".bundle/config"),
)
_PIP_FILES = (
    *("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf"),
    *("~/Library/Application Support/pip/pip.conf", "~/.config/pip/pip.conf"),
)
_FROM_PIP = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}
_ABSOLUTE_PATH = re.compile(r"""(?:file://|(?<![^\s="',]))(/[^\s"',]+)""")


@dataclass(frozen=True)
class IndexSettings:
    env: dict[str, str]
    files: dict[str, bytes]  # by their path in the installer's HOME
    paths: list[Path]  # that they name, such as a folder of wheels


def index_settings() -> IndexSettings:
    env = {name: value for name, value in _pip_settings().items() if name not in os.environ} | {
        name: value
        for name, value in os.environ.items()
        if _VARIABLES.fullmatch(name) and not _WITHHELD.fullmatch(name)
    }
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    places = {
        name: config / name.removeprefix(".config/") if name.startswith(".config/") else home / name
        for name in _CONFIG_FILES
    }
    files = {name: file.read_bytes() for name, file in places.items() if os.access(file, os.R_OK)}
    text = "\n".join([*env.values(), *(content.decode(errors="replace") for content in files.values())])
    # Yarn also reads its config files from the folders above a project.
    named = {*env.values(), *_ABSOLUTE_PATH.findall(text), *(str(places[name]) for name in files)}
    paths = [
        Path(path)
        for path in sorted(named)
        if re.match("/(?!etc/|usr)", path) and os.path.exists(path) and not home.is_relative_to(path)
    ]
    return IndexSettings(env, files | {".netrc": "".join(_logins(text)).encode()}, paths)


def _logins(settings: str) -> Iterator[str]:
    """The entries of ~/.netrc for the hosts that the settings name."""
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        for host, (login, _, password) in netrc.netrc(Path.home() / ".netrc").hosts.items():
            if re.search(rf"[/@]{re.escape(host)}(?![\w.-])", settings):
                yield f"machine {host} login {login} password {password}\n"


def _pip_settings() -> dict[str, str]:
    """pip's indexes as variables for uv, which would otherwise ask the public one for private names."""
    config = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError):
        config.read(
            [*map(os.path.expanduser, _PIP_FILES), os.environ.get("PIP_CONFIG_FILE", "")], "utf-8-sig"
        )
    settings = {}
    for key, name in _FROM_PIP.items():
        values = [os.environ.get(f"PIP_{key.upper().replace('-', '_')}")]
        values += [config.get(section, key, fallback=None) for section in ("install", "global")]
        if value := next(filter(None, values), None):
            settings[name] = value if key == "cert" else " ".join(value.split())
    return settings | ({"UV_INDEX_STRATEGY": "unsafe-best-match"} if "UV_EXTRA_INDEX_URL" in settings else {})
