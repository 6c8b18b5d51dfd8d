import pricing


def render(items):
    lines = [f"{quantity} x {name}" for name, _, quantity in items]
    lines.append(f"total {pricing.order_total(items)}, tax {pricing.calc_tax(items)}")
    return "\n".join(lines)
