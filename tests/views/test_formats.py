import pytest

from dspark_calc.core.results import Notice
from dspark_calc.render import formats


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (formats.disk(60_791_000_000_000), "60.8 TB"),
        (formats.disk(999_960_000_000), "1 TB"),
        (formats.memory(35_509_796_406), "33.1 GiB"),
        (formats.memory(2**30), "1 GiB"),
        (formats.count(615_221_249), "615M"),
        (formats.duration(293_760), "3.4 days"),
        (formats.duration(3180), "53 min"),
        (formats.duration(0.0123), "12 ms"),
        (formats.money(3456.7), "$3,500"),
        (formats.money(4.41, digits=3), "$4.41"),
        (formats.money(0.3454, digits=3), "$0.35"),
        (formats.money(-3000, "EUR", None), "−€3,000"),
        (formats.money(12.5, "CHF", None), "12.50 CHF"),
        (formats.span(3 * 86400, 5 * 86400, formats.duration), "3 to 5 days"),
        (formats.span(30 * 3600, 3 * 86400, formats.duration), "30 hours to 3 days"),
        (formats.typed(12.5, "s"), "12.5 s"),
        (formats.typed(1234567.25), "1,234,567.25"),
        (formats.typed(0.1 + 0.2, "×"), "0.3×"),
        (formats.months(13.47), "13.5 months"),
        (formats.months(1), "1 month"),
        (formats.tokens(3.244), "3.24 tokens"),
        (formats.ratio(1.03), "1.03×"),
        (formats.ratio(0.9999), "1×"),
        (formats.apart(12.2, 12.4, formats.duration), ("12.2 s", "12.4 s")),
        (formats.apart(2810, 2840, formats.money), ("$2,810", "$2,840")),
        (formats.apart(12.25, 12.25, formats.duration), ("12 s", "12 s")),
    ],
)
def test_figures_read_as_people_write_them(text, expected):
    assert text == expected


def test_a_notice_formats_its_facts_by_unit_and_keeps_text_as_it_is():
    facts = {"name": "{x.__class__}", "peak_memory_bytes": 2**31, "cache_bytes": 2e12}
    notice = Notice("short", "problem", "{name} needs {peak_memory_bytes} and {cache_bytes}.", facts)
    assert formats.notice_text(notice) == "{x.__class__} needs 2 GiB and 2 TB."
