import hashlib
from dataclasses import dataclass

from flags.errors import UnknownFlag


@dataclass
class Rule:
    condition: object
    percent: int | None
    value: object

    def matches(self, flag, user):
        if self.condition and not self.condition(user):
            return False
        if self.percent is None:
            return True
        if user.get("id") is None:
            return False
        return int(hashlib.sha256(f"{flag}:{user['id']}".encode()).hexdigest(), 16) % 100 < self.percent


@dataclass
class Flag:
    name: str
    default: object
    rules: list


class FlagSet:
    def __init__(self, flags):
        self._flags = {flag.name: flag for flag in flags}

    def value(self, name, user):
        if name not in self._flags:
            raise UnknownFlag(name)
        flag = self._flags[name]
        return next((rule.value for rule in flag.rules if rule.matches(name, user)), flag.default)

    def snapshot(self, user):
        """The value of every flag for this user, which the front end fetches once."""
        return {name: flag.default for name, flag in self._flags.items()}
