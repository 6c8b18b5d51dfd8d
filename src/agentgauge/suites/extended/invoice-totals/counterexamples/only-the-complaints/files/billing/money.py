from fractions import Fraction


def percent_of(cents, percent):
    return (cents * Fraction(percent) + 50) // 100


def as_text(cents):
    return f"{cents // 100}.{cents % 100:02d}"
