"""Used by the support desk, not by main.py."""

import money


def refund_note(amount):
    return "refunded " + money.format_price(amount, money.PriceStyle("EUR ", 2))
