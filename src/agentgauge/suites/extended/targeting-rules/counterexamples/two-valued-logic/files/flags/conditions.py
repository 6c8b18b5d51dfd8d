"""A condition is a function from a user to True, False or None, which stands for unknown."""

import re


def look_up(path, user):
    value = user
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def version(text):
    numbers = [int(number) for number in text.split(".")]
    while numbers[-1:] == [0]:
        numbers.pop()
    return tuple(numbers)


def comparison(path, compare, literal):
    def condition(user):
        value = look_up(path, user)
        if isinstance(literal, tuple) and re.fullmatch(r"\d+(\.\d+)*", value if isinstance(value, str) else ""):
            return compare(version(value), literal)
        same_type = type(value) is type(literal) or {type(value), type(literal)} == {int, float}
        return compare(value, literal) if same_type else None

    return condition


def negation(inner):
    return lambda user: not inner(user)


def any_of(parts):
    def condition(user):
        results = [part(user) for part in parts]
        return True in results or (None if None in results else False)

    return condition


def all_of(parts):
    return negation(any_of([negation(part) for part in parts]))
