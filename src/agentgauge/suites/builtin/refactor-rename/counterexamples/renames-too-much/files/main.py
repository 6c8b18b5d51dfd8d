from pricing import order_total
from receipt import render

ORDER = [("tea", 450, 2), ("mug", 1275, 1)]

if __name__ == "__main__":
    print(render(ORDER))
    print("free shipping" if order_total(ORDER) >= 2000 else "standard shipping")
