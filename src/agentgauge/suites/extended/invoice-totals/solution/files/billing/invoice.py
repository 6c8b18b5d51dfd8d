from collections import Counter
from dataclasses import dataclass

from billing import discounts
from billing.catalog import unit_price
from billing.tax import tax_by_class


@dataclass
class Line:
    product: str
    quantity: int
    unit_price: int
    tax_class: str
    discount: int = 0

    @property
    def amount(self):
        return self.unit_price * self.quantity


@dataclass
class Invoice:
    customer: str
    lines: list[Line]
    tax: int

    @property
    def total(self):
        return sum(line.amount - line.discount for line in self.lines) + self.tax


def build_invoice(catalog, order):
    products = catalog.products_for(order.customer)
    ordered = Counter()
    for name, quantity in order.lines:
        ordered[name] += quantity
    lines = [
        Line(name, quantity, unit_price(products[name], ordered[name]), products[name]["tax_class"])
        for name, quantity in order.lines
    ]

    eligible = [line for line in lines if products[line.product].get("discountable", True)]
    amounts = [line.amount for line in eligible]
    shares = discounts.spread(discounts.worth(order.coupon, sum(amounts)), amounts)
    for line, share in zip(eligible, shares):
        line.discount = share

    tax = 0 if order.tax_exempt else sum(tax_by_class(lines, catalog.tax_rates).values())
    return Invoice(order.customer, lines, tax)
