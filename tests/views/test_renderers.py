"""One report with every kind of block, through each of the three renderers."""

import pytest

from dspark_calc.core.errors import InputError
from dspark_calc.core.quantity import given
from dspark_calc.core.results import Breakdown, Notice, Range
from dspark_calc.render import blocks
from dspark_calc.render.bars import range_scale, segments_of
from dspark_calc.render.html import ShownReport
from dspark_calc.render.markdown import report_markdown
from dspark_calc.render.terminal import print_report

MEMORY = Breakdown("memory_bytes", {"weights": 16 * given("T", 2**26, "parameters"), "loss": 3 * 2**30, "none": 0})


def report_with(text):
    def later():
        yield
        return [blocks.Paragraph("slow work is done")]

    action = blocks.Action(text, {"target.name": text}, text, text)
    content = [
        blocks.Paragraph(text),
        blocks.Bullets([text]),
        blocks.Actions([action]),
        blocks.Table(
            text, [text, "b"], [blocks.Row([text, blocks.Cell(text, 1, "javascript:alert(1)", detail=text)], action)]
        ),
        blocks.Bar(text, MEMORY, 2**33, text),
        blocks.Terms(text, MEMORY),
        blocks.Diagram(text, [[blocks.Node(text, text)]]),
        blocks.Chart(text, blocks.Axis(text), blocks.Axis(text), [blocks.Series(text, [blocks.Point(1, 2, text)])]),
    ]
    sections = [blocks.Section("open", text, content), blocks.Section("slow", "Slow", later=later, folded=True)]
    notice = Notice("code", "note", "{name}", {"name": text}, text, action.changes)
    return blocks.Report(text, "good", [blocks.Figure("key", text, 1.5, text, text)], [notice], sections)


def test_markup_stays_text_on_the_page():
    shown = ShownReport(report_with('"><img src=x onerror=alert(1)>'), {}, static=True)
    html = shown.answer_html() + shown.sections_html()
    assert "&lt;img src=x" in html
    assert "<img" not in html
    assert "javascript:" not in html


def test_markup_stays_text_in_markdown():
    text = blocks.finish(report_markdown("Title", report_with("<b>[a](b)|\n# c"), lambda name: True))
    assert r"\<b\>\[a\](b)\| # c" in text
    assert "<b>" not in text
    assert "\n# c" not in text


def test_markup_and_control_characters_stay_text_in_the_terminal(capsys):
    print_report(report_with("[red]x\x1b[2J"), ["all"])
    printed = capsys.readouterr().out
    assert "[red]x" in printed
    assert "\x1b" not in printed


def test_the_page_computes_a_fold_only_once_it_is_open():
    shown = ShownReport(report_with("a"), {})
    assert shown.next_pending() is None
    shown.folds = {"slow": True}
    assert 'aria-busy="true"' in shown.sections_html()
    shown.compute_all()
    assert "slow work is done" in shown.sections_html()


def test_the_terminal_names_what_it_leaves_folded(capsys):
    print_report(report_with("a"))
    folded = capsys.readouterr().out
    assert "slow: Slow" in folded
    assert "slow work is done" not in folded
    print_report(report_with("a"), ["slow", "terms"])
    unfolded = capsys.readouterr().out
    assert "slow work is done" in unfolded
    assert "16 × 67,108,864" in unfolded
    with pytest.raises(InputError, match="Choose from terms, slow, all"):
        print_report(report_with("a"), ["slwo"])


def test_a_part_keeps_its_colour_in_the_next_bar():
    above = segments_of(blocks.Bar("All", MEMORY))
    below = segments_of(blocks.Bar("The rest", Breakdown("bytes", {"loss": 1, "new": 1})), above)
    assert [(part.name, part.hue) for part in below] == [("loss", 1), ("new", 0)]


def test_a_bar_is_drawn_against_its_limit():
    segments = segments_of(blocks.Bar("Memory", MEMORY, limit=2**33))
    assert [(part.start_percent, part.width_percent, part.share_text) for part in segments] == [
        (0, 12.5, "25%"),
        (12.5, 37.5, "75%"),
    ]


def test_shares_add_up_although_a_term_is_negative():
    segments = segments_of(blocks.Bar("Round", Breakdown("seconds", {"draft": 1, "check": 3, "measured": -1.4})))
    assert [part.share_text for part in segments] == ["25%", "75%", ""]


def test_range_bars_share_a_scale_that_includes_one():
    rows = [blocks.Row([blocks.Cell("", range=Range(*ends))]) for ends in [(1.5, 2, 2.5), (2, 2.5, 3)]]
    assert list(map(range_scale(blocks.Table("", ["Gain"], rows)), [1, 2, 3])) == [0, 50, 100]


def test_only_the_page_shows_a_provisional_answer_and_it_resumes_dropped_work(capsys):
    steps = []

    def search():
        for step in range(3):
            steps.append(step)
            yield
        return blocks.Report("Train one.", "good", [])

    report = blocks.Report("Do nothing.", "neutral", [], refine=search, provisional="Searching")
    shown = ShownReport(report, {})
    next(shown.compute_next())
    assert "Do nothing." in shown.answer_html()
    assert "Searching" in shown.answer_html()
    shown.compute_all()
    assert steps == [0, 1, 2]
    assert "Train one." in shown.answer_html()
    assert "Searching" not in shown.answer_html()
    print_report(report)
    assert capsys.readouterr().out.strip() == "Train one."
    assert "Train one." in blocks.finish(report_markdown("Title", report, lambda name: True))


def test_text_marks_the_recommended_row_and_fills_out_a_short_one():
    rows = [blocks.Row(["A", blocks.Cell("2×", detail="1 to 3"), "$0"], recommended=True), blocks.Row(["B", "No room"])]
    report = blocks.Report("", "good", [], body=[blocks.Table("", ["Option", "Gain", "Once"], rows)])
    text = blocks.finish(report_markdown("Title", report, lambda name: True))
    assert "| Recommended: A | 2× (1 to 3) | \\$0 |\n| B | No room |  |" in text
