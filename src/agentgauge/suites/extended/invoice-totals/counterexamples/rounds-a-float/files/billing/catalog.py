import json


class Catalog:
    def __init__(self, data):
        self._products = data["products"]
        self._contracts = data["contracts"]
        self.tax_rates = data["tax_rates"]

    @classmethod
    def load(cls, path):
        with open(path, encoding="utf-8") as file:
            return cls(json.load(file))

    def products_for(self, customer):
        """The products at the prices that this customer pays."""
        products = dict(self._products)
        for name, price in self._contracts.get(customer, {}).items():
            products[name] = {**products[name], "price": price, "tiers": []}
        return products


def unit_price(product, quantity):
    tiers = [tier for tier in product.get("tiers", []) if quantity >= tier["min_quantity"]]
    return max(tiers, key=lambda tier: tier["min_quantity"], default=product)["price"]
