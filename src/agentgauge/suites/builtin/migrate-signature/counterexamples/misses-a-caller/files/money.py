from dataclasses import dataclass


@dataclass(frozen=True)
class PriceStyle:
    symbol: str = "$"
    decimals: int = 2


def format_price(amount, style):
    return f"{style.symbol}{amount:,.{style.decimals}f}"
