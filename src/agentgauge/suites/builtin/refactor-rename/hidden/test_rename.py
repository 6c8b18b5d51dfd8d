import ast
import runpy
from pathlib import Path

import pytest

import pricing


def test_the_new_name_works():
    assert pricing.order_total([("pen", 120, 3), ("ink", 55, 2)]) == 470


def test_the_other_function_keeps_its_name():
    assert pricing.calc_tax([("pen", 1000, 3)]) == 240


@pytest.mark.parametrize("file", ["pricing.py", "receipt.py", "main.py"])
def test_the_code_uses_the_new_name_alone(file):
    nodes = ast.walk(ast.parse(Path(file).read_bytes()))
    names = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "name", "asname")}
    assert "order_total" in names
    assert "calc" not in names


def test_the_program_prints_the_same(capsys):
    runpy.run_path("main.py", run_name="__main__")
    assert capsys.readouterr().out == "2 x tea\n1 x mug\ntotal 2175, tax 174\nfree shipping\n"
