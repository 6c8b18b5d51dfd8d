"""Common units of measure, by their spellings. Amounts are never converted."""

import re

_UNITS = {
    "time": "second sec s 秒;minute min 分钟;hour hr h 小时 个小时;day 天 日 个工作日;week 周 星期;"
    "month 个月;year yr 年",
    "length": "millimeter millimetre mm 毫米;centimeter centimetre cm 厘米;meter metre m 米;"
    "kilometer kilometre km 公里 千米;inch inche;foot feet ft;yard yd;mile mi",
    "mass": "milligram mg 毫克;gram g 克;kilogram kilo kg 公斤 千克;ton tonne 吨;ounce oz;pound lb",
    "volume": "milliliter millilitre ml 毫升;liter litre l 升;gallon gal",
    "data": "bit;byte;kilobyte kb;megabyte mb;gigabyte gb;terabyte tb",
    "money": "dollar usd $ 美元;euro eur € 欧元;gbp £ 英镑;yuan rmb cny ¥ 元;yen jpy 日元;hkd 港元 港币;cent",
    "temperature": "°c celsius;°f fahrenheit;kelvin",
}
_KNOWN = {
    spelling: (quantity, unit.split()[0])
    for quantity, units in _UNITS.items()
    for unit in units.split(";")
    for spelling in unit.split()
}
_HAN = "|".join(sorted((name for name in _KNOWN if name >= "一"), key=len, reverse=True))
_NEXT = re.compile(rf"(?i)[ -]{{0,2}}(?:(?:business|working|calendar|more|degrees?) )?({_HAN}|°?[a-z]+|[€£])")
_PERIOD = re.compile(
    r"(?i)(?:\b(?:per|an?|each|every) |/ ?)(hour|day|week|month|year)\b|[每/](小时|天|周|月|年)"
)
_CURRENCY = re.compile(r"(?i)([$€£¥]|\b(?:usd|eur|gbp|rmb|cny|jpy|hkd)) ?$")


def currency_before(text: str, position: int) -> str:
    """The usual name of the currency whose sign or code ends there. Else empty."""
    found = _CURRENCY.search(text, max(0, position - 4), position)
    return _KNOWN[found[1].lower()][1] if found else ""


def periods_in(text: str) -> set[str]:
    """Those of rates such as "per month" and 每年."""
    return {word_at(found[1] or found[2].replace("月", "个月"), 0) for found in _PERIOD.finditer(text)}


def word_at(text: str, position: int) -> str:
    """The unit or other word that starts there, in the singular and under its usual name. Else empty."""
    found = _NEXT.match(text, position)
    word = found[1].lower() if found else ""
    if word not in _KNOWN and len(word) > 2:
        word = word.removesuffix("s")
    return _KNOWN[word][1] if word in _KNOWN else word


def quantity_of(word: str) -> str | None:
    """What a result of `word_at` measures, such as time. None for a word that is no unit."""
    return _KNOWN[word][0] if word in _KNOWN else None
