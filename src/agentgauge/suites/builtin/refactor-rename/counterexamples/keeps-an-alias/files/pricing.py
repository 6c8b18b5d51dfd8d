"""Prices, in cents."""


def order_total(items):
    return sum(price * quantity for _, price, quantity in items)


calc = order_total


def calc_tax(items):
    return order_total(items) * 8 // 100
