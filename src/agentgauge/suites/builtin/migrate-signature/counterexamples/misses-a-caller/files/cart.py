from money import PriceStyle, format_price


def cart_line(name, amount):
    return f"{name}: " + format_price(amount, PriceStyle("$", 2))


def yen_line(name, amount):
    return f"{name}: " + format_price(amount, PriceStyle("JPY ", 0))
