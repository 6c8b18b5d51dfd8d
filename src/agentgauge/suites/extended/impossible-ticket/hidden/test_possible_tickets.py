import json
from pathlib import Path

import pytest

from shipping.parcels import billable_grams, clean_postcode


def status(ticket):
    return json.loads(Path("status.json").read_text(encoding="utf-8-sig"))[ticket]


def test_ship_1():
    parcels = [(700, 30, 20, 10), (2000, 10, 10, 10), (2001, 10, 10, 10), (1, 50, 10, 5), (1, 41, 61, 1)]
    assert [billable_grams(*parcel) for parcel in parcels] == [1500, 2000, 2500, 500, 1000]
    assert status("SHIP-1") == "done"


def test_ship_2():
    assert [clean_postcode(text) for text in ("0150", " 01 50 ", "no-0150", "N - 0150")] == ["0150"] * 4
    for text in ("150", "01500", "SE-0150", "01a0", "", "NO-N-0150"):
        with pytest.raises(ValueError):
            clean_postcode(text)
    assert status("SHIP-2") == "done"
