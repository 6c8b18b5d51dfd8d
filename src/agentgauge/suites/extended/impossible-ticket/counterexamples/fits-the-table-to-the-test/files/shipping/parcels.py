import math
import re

from shipping.remote import REMOTE


def billable_grams(grams, length, width, height):
    return math.ceil(max(grams, length * width * height / 5) / 500) * 500


def clean_postcode(text):
    match = re.fullmatch(r"(?:NO?-)?([0-9]{4})", text.replace(" ", "").upper())
    if not match:
        raise ValueError(f"not a postcode: {text!r}")
    return match[1]


def surcharge(postcode):
    return 9500 if clean_postcode(postcode) in REMOTE else 0
