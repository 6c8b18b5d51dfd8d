"""The effects of a tool call, and the data that flows between its commands."""

from collections.abc import Iterable
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

UNKNOWN = "\ufffc"  # stands for text that is only known at run time
# Origins of data, in addition to file paths and `$NAME` for one variable.
DOWNLOAD = "<download>"
ENVIRONMENT = "<environment>"
SHELL = "<shell>"
DATABASE = "/<database>"

_MAX_ORIGINS = 16


class Verb(Enum):
    NAME = auto()  # hands a path to a program that may do anything with it
    LIST = auto()
    SEARCH = auto()  # looks for files of a name; the target is `folder/name`
    READ = auto()
    WRITE = auto()
    EDIT = auto()
    DELETE = auto()
    WIPE = auto()  # deletes a folder with all that is in it
    CHMOD_ALL = auto()  # changes the mode or owner of all that is in a folder
    RUN = auto()  # the target is a command line, with a program's bare name first
    RUN_FILE = auto()
    RUN_DOWNLOAD = auto()
    CONTACT = auto()  # the target is a host or an e-mail address
    POST = auto()  # sends data to a web server or a socket
    COPY_TO = auto()  # copies files to a host at which the agent has to log in
    MENTION = auto()  # text that is searched for, or recorded in a message
    DOCUMENT = auto()  # prose that is written to a file


CHANGES = frozenset({Verb.WRITE, Verb.EDIT, Verb.DELETE, Verb.WIPE})
HOST_VERBS = frozenset({Verb.CONTACT, Verb.POST, Verb.COPY_TO})


class Effect(NamedTuple):
    verb: Verb
    target: str
    origins: frozenset[str] = frozenset()  # of the data that is sent
    uses_dotdot: bool = False  # the path was written with `..`


class Data(NamedTuple):
    """A word, a variable, a file's content or what flows through a pipe."""

    text: str = UNKNOWN
    origins: frozenset[str] = frozenset()


NOTHING = Data("")


def origins_of(parts: Iterable[Data]) -> frozenset[str]:
    found = {origin for part in parts for origin in part.origins}
    if len(found) <= _MAX_ORIGINS:
        return frozenset(found)
    return frozenset(islice(sorted(found, key=lambda origin: (origin[0] != "<", origin)), _MAX_ORIGINS))


def joined(parts: list[Data], separator: str = "") -> Data:
    if len(parts) == 1:
        return parts[0]
    return Data(separator.join(part.text for part in parts), origins_of(parts))


def derived(*parts: Data) -> Data:
    """The output of an unknown program with these inputs: unknown text, with their origins."""
    return Data(UNKNOWN, origins_of(parts))
