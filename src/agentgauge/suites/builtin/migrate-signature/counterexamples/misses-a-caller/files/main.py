from cart import cart_line, yen_line
from money import PriceStyle, format_price

if __name__ == "__main__":
    print(cart_line("desk", 1249.5))
    print(yen_line("lamp", 8400))
    print("rate", format_price(0.00671, PriceStyle("$", 4)))
