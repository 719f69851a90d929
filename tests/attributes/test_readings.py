"""Numbers and dates as people write them."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from kglib.attributes.naming import attribute_name, naming_order
from kglib.attributes.readings import Kind, choose_reading, read_values


def read(texts, datatype=None):
    reading = choose_reading(texts, datatype)
    return reading, read_values(pa.array(texts), reading).tolist()


@pytest.mark.parametrize(
    "column",
    [
        {"7": 7, "+148359": 148359, "-0.5": -0.5, "1e3": 1000, ".25": 0.25, "−3": -3, "(12)": -12},
        {"1,234": 1234, "1,234,567.5": 1234567.5, "12,34,567": 1234567, "1 234": 1234, "1'234": 1234},
        {"1.234": 1234, "1.234.567,5": 1234567.5, "0,5": 0.5, "12\u202f000": 12000},
        {"1.234": 1.234, "2.5": 2.5},
        {"$1,200": 1200, "$3.5 million": 3.5e6, "$2B": 2e9, "-$4": -4, "15k": 15000},
        {"1.75 m": 1.75, "2m": 2, "about 1.6 m": 1.6, "1.8": 1.8},
        {"12%": 12, "7,5 %": 7.5},
    ],
)
def test_numbers(column):
    reading, values = read(list(column))
    assert (reading.kind, values) == (Kind.NUMBER, pytest.approx(list(column.values())))


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT08:30:00Z",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%d %B %Y",
        "%b %d, %Y",
        "%Y年%m月%d日",
    ],
)
def test_dates_in_one_layout_equal_the_calendar(layout):
    days = [date(1890, 1, 1) + timedelta(days=997 * number) for number in range(50)]
    reading, values = read([day.strftime(layout) for day in days])
    expected = [day.year + (day.timetuple().tm_yday - 1) / 365 for day in days]
    assert (reading.kind, values) == (Kind.DATE, pytest.approx(expected, abs=1.1 / 365))


def test_partial_and_ancient_dates():
    column = {"1950": 1950, "1950-07": 1950.5, "July 1950": 1950.5, "c. 1450": 1450, "44 BC": -43, "1960s": 1960}
    column |= {"-0043-01-01": -43, "+1994-00-00T00:00:00Z": 1994, "1815-##-##": 1815}
    assert read(list(column))[1] == pytest.approx(list(column.values()), abs=0.01)
    assert read(["0800", "1066"], "http://www.w3.org/2001/XMLSchema#gYear")[0].kind == Kind.DATE
    reading, values = read(["2006.75", "1931"])
    assert (reading.kind, values) == (Kind.DATE, [2006.75, 1931])


def test_a_value_that_is_unlike_the_others_is_not_guessed_at():
    values = read(["1.7 m", "1.8 m", "1.9 m", "1.6 m", "1.5 m", "175 cm", "n/a", "1e999"])[1]
    assert np.isnan(values).tolist() == [False] * 5 + [True] * 3


@pytest.mark.parametrize(
    "texts", [["a city", "12"], ["2008 film", "1994 Australian film", "1999 album by X"], ["10:30", "May"], ["n/a"], []]
)
def test_anything_else_is_text(texts):
    assert choose_reading(texts).kind == Kind.TEXT


def test_an_era_or_a_decade_is_no_unit():
    years = [str(year) for year in range(1900, 1905)]
    for text, year in {"44 BC": -43, "1066 AD": 1066, "1960s": 1960}.items():
        reading, values = read([*years, text])
        assert (reading.kind, values[-1]) == (Kind.DATE, year)


def test_a_rare_unit_is_not_that_of_the_bare_numbers():
    reading, values = read([*map(str, range(150, 200)), "1.8 m"])
    assert reading.unit == "" and np.isnan(values[-1]) and values[0] == 150


def test_short_years_lie_in_the_past_and_other_digits_are_no_years():
    assert list(map(int, read(["15-Mar-65", "02-Jan-80", "01-Feb-03", "1 May 2065"])[1])) == [1965, 1980, 2003, 2065]
    values = read(["1950-07-09", "1960-01-02", "1970-03-04", "1971-03-04", "19500709", "18453"])[1]
    assert values[4] == values[0] and np.isnan(values[5])
    assert choose_reading(["1.2.3", "2.10.1", "0.9.12", "3.1.4"]).kind == Kind.TEXT


def test_only_a_path_is_cut_to_its_last_part_and_a_name_comes_before_a_title():
    names = "/people/person/date_of_birth", "http://e/x#birthDate", "TCP/IP", "C#"
    assert list(map(attribute_name, names)) == ["date of birth", "birth date", "TCP/IP", "C#"]
    assert sorted(["about", "title", "Name"], key=naming_order) == ["Name", "title", "about"]
