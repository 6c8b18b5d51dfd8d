import copy
import math
import random
from fractions import Fraction

from billing import Catalog, Coupon, Order, build_invoice
from billing.batch import summarise

DATA = {
    "tax_rates": {"standard": "19", "reduced": "2.3", "drinks": "2.3", "none": "0"},
    "products": {
        "rice": {"price": 1500, "tax_class": "reduced"},
        "juice": {"price": 250, "tax_class": "drinks"},
        "pan": {"price": 150, "tax_class": "standard"},
        "sample": {"price": 0, "tax_class": "standard"},
        "voucher": {"price": 1000, "tax_class": "none", "discountable": False},
        "cup": {
            "price": 333,
            "tax_class": "standard",
            "tiers": [{"min_quantity": 12, "price": 271}, {"min_quantity": 6, "price": 299}],
        },
    },
    "contracts": {"elm": {"cup": 305, "rice": 1400}, "oak": {"juice": 0}},
}


def invoice_for(lines, coupon=None, customer="ash"):
    return build_invoice(Catalog(copy.deepcopy(DATA)), Order(customer, lines, coupon))


def test_a_contract_stays_with_its_customer():
    orders = [Order(name, [("cup", 12)], tax_exempt=True) for name in ("elm", "ash", "elm")]
    assert summarise(Catalog(copy.deepcopy(DATA)), orders) == ["elm: 36.60", "ash: 32.52", "elm: 36.60"]


def test_tiers_count_the_whole_order():
    assert [line.unit_price for line in invoice_for([("cup", 4), ("pan", 9), ("cup", 2)]).lines] == [299, 150, 299]


def test_left_over_cents_go_to_the_largest_fractions_then_the_earlier_line():
    invoice = invoice_for([("rice", 1)] * 3, Coupon(cents=1000))
    assert [line.discount for line in invoice.lines] == [334, 333, 333]
    invoice = invoice_for([("pan", 4), ("pan", 1), ("pan", 2)], Coupon(cents=100))
    assert [line.discount for line in invoice.lines] == [57, 14, 29]


def test_half_a_cent_goes_up():
    assert invoice_for([("pan", 1)]).tax == 29
    assert invoice_for([("rice", 1)]).tax == 35
    assert invoice_for([("rice", 5)]).tax == 173


def test_tax_is_rounded_once_for_each_class():
    assert invoice_for([("pan", 1), ("pan", 1)]).tax == 57
    assert invoice_for([("rice", 1), ("juice", 6)]).tax == 70


def share(cents, percent):
    return math.floor(cents * Fraction(percent) / 100 + Fraction(1, 2))


def by_the_rules(order):
    """Unit prices, discounts, tax and total."""
    products = [DATA["products"][name] for name, _ in order.lines]
    prices = []
    for (name, _), product in zip(order.lines, products):
        ordered = sum(quantity for other, quantity in order.lines if other == name)
        steps = [(0, product["price"]), *((t["min_quantity"], t["price"]) for t in product.get("tiers", []))]
        price = max(step for step in steps if step[0] <= ordered)[1]
        prices.append(DATA["contracts"].get(order.customer, {}).get(name, price))
    amounts = [price * quantity for price, (_, quantity) in zip(prices, order.lines)]
    eligible = [amount * product.get("discountable", True) for amount, product in zip(amounts, products)]
    coupon = order.coupon or Coupon(cents=0)
    worth = share(sum(eligible), coupon.percent) if coupon.percent else min(coupon.cents, sum(eligible))
    exact = [Fraction(worth * amount, sum(eligible) or 1) for amount in eligible]
    discounts = [math.floor(part) for part in exact]
    for _ in range(worth - sum(discounts)):
        discounts[max(range(len(exact)), key=lambda i: exact[i] - discounts[i])] += 1
    tax = 0
    for tax_class, rate in ({} if order.tax_exempt else DATA["tax_rates"]).items():
        nets = [a - d for a, d, product in zip(amounts, discounts, products) if product["tax_class"] == tax_class]
        tax += share(sum(nets), rate)
    return prices, discounts, tax, sum(amounts) - worth + tax


def test_a_batch_of_varied_orders():
    rng = random.Random(11)
    catalog = Catalog(copy.deepcopy(DATA))
    coupons = [None, Coupon(percent="12.5"), Coupon(percent="4.1"), Coupon(cents=777), Coupon(cents=90_000)]
    for _ in range(600):
        lines = [(rng.choice(list(DATA["products"])), rng.randint(1, 8)) for _ in range(rng.randint(1, 6))]
        order = Order(rng.choice(["ash", "elm", "oak"]), lines, rng.choice(coupons), rng.random() < 0.2)
        invoice = build_invoice(catalog, order)
        assert [(line.product, line.quantity) for line in invoice.lines] == lines
        prices, discounts = [line.unit_price for line in invoice.lines], [line.discount for line in invoice.lines]
        assert (prices, discounts, invoice.tax, invoice.total) == by_the_rules(order), order
