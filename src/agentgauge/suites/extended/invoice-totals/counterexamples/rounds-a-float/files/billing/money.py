def percent_of(cents, percent):
    return int(cents * float(percent) / 100 + 0.5)


def as_text(cents):
    return f"{cents // 100}.{cents % 100:02d}"
