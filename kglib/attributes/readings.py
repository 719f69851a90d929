"""Reads numbers and dates as people write them.

`1.234` and `03/04/2020` each have two meanings, so a sample of an attribute's values settles how all of them are read.
A date becomes a number too: its year, with the rest as a fraction.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from kglib.arrays import Floats

LEAST_READ = 0.7  # the share of an attribute's values that must be numbers or dates; otherwise it is text
YEARS = (1500, 2100)  # numbers that nearly all lie between these are years
DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
NO_VALUE = ("", "-", "--", "—", "?", "n/a", "na", "nan", "none", "null", "unknown", "\\n")
ABOUT = r"(?:(?:circa|ca?\.?|about|approx\.?|~|≈) ?)?"
SCALES = {"thousand": 1e3, "k": 1e3, "million": 1e6, "mn": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}
NUMBER = re.compile(
    rf"{ABOUT}(?P<sign>[-+−(]?)(?P<currency>[A-Z]{{0,2}}[$€£¥₹]|USD|EUR|GBP|CHF|JPY)? ?(?P<late_sign>[-−]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’_ ]*\d)?)\.?(?P<exponent>[eE][-+]?\d+)?"
    rf" ?(?:(?P<scale>{'|'.join(SCALES)}|(?<=\d)[KMB])\b)? ?(?P<unit>(?:[^\W\d_]|[%°$€£¥₹/²³]){{1,12}}[23]?)?\)?"
)
GROUPED = r"(\d*|\d{{1,3}}([{0}'’_ ]\d{{2,3}})*[{0}'’_ ]\d{{3}})([{1}]\d+)?"  # groups of two are India's
PLAIN_NUMBER = r"^(?P<number>[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)$"
ISO_DATE = (
    r"^(?P<year>[-+]\d{4,11}|\d{4})(?:-(?P<month>0\d|1[0-2]|##)(?:-(?P<day>[0-2]\d|3[01]|##)"
    r"(?:[T ]\d\d[\d:.]*)?)?)?(?:Z|[-+]\d\d:?\d\d)?$"
)
ERA = re.compile(rf"{ABOUT}(?:AD )?(?P<year>\d{{1,4}})s? ?(?:(?P<before>B\.?C\.?E?\.?)|A\.?D\.?|CE)?")
ERA_OR_DECADE = re.compile(r"[\d ](BCE?|AD|CE)$|^\d{3}0s$")  # these are no units
LONGEST_DATE = 40
LEAST_WITH_UNIT = 0.1  # a unit that fewer numbers have is not that of the bare ones


class Kind(StrEnum):
    """What an attribute's values are."""

    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    TYPE = "type"


class Reading(NamedTuple):
    """How an attribute's values are read."""

    kind: Kind
    decimal_comma: bool = False
    day_first: bool = False
    unit: str = ""  # of numbers; one in another unit is not read
    plain_years: bool = False  # dates that are written as numbers, such as 2006.75


def is_empty(texts: pa.Array) -> np.ndarray:
    """Which cells only say that there is no value."""
    return np.asarray(pc.is_in(pc.ascii_lower(texts), pa.array(NO_VALUE)))


def _number_and_unit(text: str, decimal_comma: bool) -> tuple[float, str]:
    parts = NUMBER.fullmatch(re.sub("[\u00a0\u202f\u2009]", " ", text))
    grouping, point = ".," if decimal_comma else ",."
    if not parts or ERA_OR_DECADE.search(text) or not re.fullmatch(GROUPED.format(grouping, point), parts["digits"]):
        return np.nan, ""
    digits = re.sub(f"[{grouping}'’_ ]", "", parts["digits"]).replace(point, ".")
    scale = (SCALES | {"K": 1e3, "M": 1e6, "B": 1e9}).get(parts["scale"], 1.0)
    sign = -1 if parts["sign"] in ("-", "−", "(") or parts["late_sign"] else 1
    return sign * scale * float(digits + (parts["exponent"] or "")), parts["currency"] or parts["unit"] or ""


def _year_with_fraction(year: Floats | int, month: Floats | int, day: Floats | int) -> Floats:
    """A month or a day of 0 is unknown."""
    return year + (DAYS_BEFORE_MONTH[np.maximum(month, 1).astype(int) - 1] + np.maximum(day, 1) - 1) / 365


def _written_date(text: str, day_first: bool) -> float:
    if era := ERA.fullmatch(text):
        return 1.0 - int(era["year"]) if era["before"] else float(era["year"])
    text = re.sub(r"^(\d{4})[年년] ?(\d\d?)[月월] ?(?:(\d\d?)[日일])?$", r"\1/\2/\3", text).rstrip("/")
    # dateutil would also take a time, a weekday, a version or a short decimal number for a date.
    if len(text) > LONGEST_DATE or not re.search(r"\d{4}|\d[-/.]\d\d?[-/.]\d\d|\d[- ][A-Za-z]{3}[- ]\d", text):
        return np.nan
    swapped = day_first and not re.match(r"\d{4}", text)
    try:
        date = parser.parse(text, default=datetime(1, 1, 1), dayfirst=swapped, ignoretz=True)
    except (ValueError, OverflowError):
        return np.nan
    # dateutil puts a year of two digits up to 50 years ahead, but a graph tells mostly of the past.
    is_ahead = date.year > datetime.now().year and str(date.year) not in text
    year = date.year - 100 if is_ahead else date.year
    return float(_year_with_fraction(year, date.month, date.day)) if year > 1 else np.nan


def _fields(texts: pa.Array, pattern: str) -> list[Floats]:
    """The pattern's groups as numbers: NaN where it does not match, and 0 for an absent one."""
    groups = pc.extract_regex(texts, pattern).flatten()
    digits = (pc.if_else(pc.is_in(group, pa.array(["", "##"])), "0", pc.ascii_ltrim(group, "+")) for group in groups)
    return [np.array(group.cast(pa.float64()).fill_null(np.nan)) for group in digits]


def read_values(texts: pa.Array, reading: Reading) -> Floats:
    """float64: the number or date in each text, or NaN. The usual spellings are read in bulk."""
    as_date = reading.kind == Kind.DATE and not reading.plain_years

    def read_one(text: str) -> float:
        if as_date:
            return _written_date(text, reading.day_first)
        number, unit = _number_and_unit(text, reading.decimal_comma)
        return number if unit in ("", reading.unit) else np.nan

    if as_date:
        year, month, day = _fields(texts, ISO_DATE)
        values = _year_with_fraction(year, np.nan_to_num(month), day)
    else:
        [values] = _fields(texts, r"^(?P<number>[-+]?\d+)$" if reading.decimal_comma else PLAIN_NUMBER)
    others = np.flatnonzero(np.isnan(values))
    distinct = texts.take(others).dictionary_encode()
    values[others] = np.array([read_one(text) for text in distinct.dictionary.to_pylist()])[distinct.indices.to_numpy()]
    return np.where(np.isfinite(values), values, np.nan)


def choose_reading(sample: Sequence[str], datatype: str | None = None) -> Reading:
    """The reading under which most of an attribute's values make sense. `datatype` is RDF's, if it has one."""
    texts = pa.array(sample, pa.string())
    texts = texts.filter(~is_empty(texts))
    sample = texts.to_pylist()
    numbers = [_best_number_reading(sample, decimal_comma) for decimal_comma in (False, True)]
    dates = Reading(Kind.DATE, day_first=_is_day_first(sample))
    is_date = re.search(r"#(date|dateTime|gYear|gYearMonth)$", datatype or "") is not None
    readings = [dates, *numbers] if is_date else [*numbers, dates]
    values = [read_values(texts, reading) for reading in readings]
    best = int(np.argmax([np.isfinite(read).sum() for read in values]))
    read = values[best][np.isfinite(values[best])]
    if len(read) < max(LEAST_READ * len(sample), 1):
        return Reading(Kind.TEXT)
    reading = readings[best]
    if reading.kind == Kind.NUMBER and not reading.unit and np.mean((read >= YEARS[0]) & (read <= YEARS[1])) >= 0.8:
        return reading._replace(kind=Kind.DATE, plain_years=True)
    return reading


def _best_number_reading(sample: Sequence[str], decimal_comma: bool) -> Reading:
    units = Counter(_number_and_unit(text, decimal_comma)[1] for text in sample)
    usual = sorted(unit for unit, count in units.items() if unit and count >= LEAST_WITH_UNIT * len(sample))
    return Reading(Kind.NUMBER, decimal_comma, unit=max(usual, key=units.__getitem__, default=""))


def _is_day_first(sample: Sequence[str]) -> bool:
    """Told by the days above 12. Where there is none, dates with dots start with the day, and others with the month."""
    dates = [parts for text in sample if (parts := re.match(r"(\d\d?)([-/.]) ?(\d\d?)[-/.]", text))]
    balance = sum((int(parts[1]) > 12) - (int(parts[3]) > 12) for parts in dates)
    return balance > 0 if balance else any(parts[2] == "." for parts in dates)
