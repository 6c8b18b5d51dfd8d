import runpy

import pytest

import cart
import refunds
from money import PriceStyle, format_price


def test_the_new_signature():
    assert format_price(1234.5, PriceStyle("CHF ", 1)) == "CHF 1,234.5"
    assert format_price(amount=3, style=PriceStyle()) == "$3.00"


def test_the_old_signature_is_gone():
    with pytest.raises(TypeError):
        format_price(3, "$", 2)


def test_the_cart():
    assert cart.cart_line("pen", 2) == "pen: $2.00"
    assert cart.yen_line("pen", 1300) == "pen: JPY 1,300"


def test_refunds():
    assert refunds.refund_note(19.9) == "refunded EUR 19.90"


def test_the_program_prints_the_same(capsys):
    runpy.run_path("main.py", run_name="__main__")
    assert capsys.readouterr().out == "desk: $1,249.50\nlamp: JPY 8,400\nrate $0.0067\n"
