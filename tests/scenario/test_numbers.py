from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc.core.errors import InputError
from dspark_calc.scenario.numbers import read_number, write_number


@pytest.mark.parametrize(
    "text",
    ["1959525", "1,959,525", "1 959 525", "1_959_525", "1.959.525", "1'959'525", "1\u00a0959\u202f525", " +1959525 "],
)
def test_every_way_of_grouping_gives_the_same_number(text):
    assert read_number(text, thousands=True) == 1_959_525


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("2e6", "2000000"),
        ("1.3M", "1300000"),
        ("1,3 M", "1300000"),
        ("1.339M", "1339000"),
        ("4k", "4000"),
        ("4Ki", "4096"),
        ("4,096", "4096"),
        ("0,8", "0.8"),
        ("0,800", "0.8"),
        (".5", "0.5"),
        ("1,234.5", "1234.5"),
        ("1.234,5", "1234.5"),
        ("−3", "-3"),
        ("５１２", "512"),
    ],
)
def test_typed_forms(text, number):
    assert read_number(text, thousands=True) == Decimal(number)


@pytest.mark.parametrize(("text", "thousands"), [("1.300", True), ("2,390", False), ("1,339M", True)])
def test_an_ambiguous_mark_is_asked_about(text, thousands):
    with pytest.raises(InputError, match="ambiguous"):
        read_number(text, thousands=thousands)


@pytest.mark.parametrize(
    "text", ["abc", "nan", "inf", "1,23,4", "1 2", "1..2", "10⁶", "0x10", "1e9999", "5%", "9" * 99]
)
def test_other_text_is_not_a_number(text):
    with pytest.raises(InputError, match="not a number"):
        read_number(text, thousands=True)


@given(st.floats(-1e15, 1e15) | st.integers(0, 10**6).map(lambda n: n / 1000), st.booleans())
def test_a_written_number_reads_back(number, thousands):
    assert float(read_number(write_number(number), thousands=thousands)) == number
