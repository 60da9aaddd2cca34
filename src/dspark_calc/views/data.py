"""What a data set's file holds, in words and tables."""

import math

from dspark_calc.core.results import Certainty
from dspark_calc.datasets.summary import Bin, DataSetSummary
from dspark_calc.engines.model import LOOKUP_MATCH_TOKENS
from dspark_calc.render.blocks import Action, Actions, Bullets, Figure, Report, Row, Section, Table
from dspark_calc.render.formats import exact, percent, plural, significant
from dspark_calc.render.html import environment

_USE_LABEL = "Use these figures"
_BAR_CHARACTERS = 40
_MOST_TICKS = 5
_THINNEST_BAR = 0.025
_SMALLEST_SHARE = 0.001


def data_report(summary: DataSetSummary) -> Report:
    tallest = max(bin.samples for bin in summary.histogram)
    bins = [
        Row([_bin_label(bin), exact(bin.samples), "█" * round(_BAR_CHARACTERS * bin.samples / tallest)])
        for bin in summary.histogram
    ]
    cut_offs = [Section("cut-offs", "What a cut-off loses", [_cut_off_table(summary)])] if summary.cut_offs else []
    sections = [
        Section("lengths", "Lengths", [Table("", ["Tokens", "Samples", ""], bins, text_columns=(2,))]),
        *cut_offs,
        Section("method", "How it was counted", [Bullets(_method_lines(summary))]),
        Section("use", "In the other commands", [Actions([Action(_USE_LABEL, summary.changes)])]),
    ]
    return Report(_sentence(summary), "neutral", _figures(summary), summary.notices, sections)


def summary_html(summary: DataSetSummary, name: str) -> str:
    """The same, compact enough for the page's form."""
    bins = summary.histogram
    tallest = max(bin.samples for bin in bins)
    ticks = [bin.up_to_tokens for bin in bins if bin.up_to_tokens.bit_count() == 1 or len(bins) <= _MOST_TICKS]
    ticks = ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]
    bars = [
        {
            "share": max(bin.samples / tallest, _THINNEST_BAR) if bin.samples else 0,
            "title": f"{_bin_label(bin)} tokens: {plural(bin.samples, 'sample')}",
            "tick": exact(bin.up_to_tokens) if bin.up_to_tokens in ticks else "",
        }
        for bin in bins
    ]
    template = environment().get_template("data_summary.html")
    return template.render(
        name=name,
        summary=summary,
        sentence=_sentence(summary),
        figures=_figures(summary),
        bars=bars,
        use_label=_USE_LABEL,
        traffic={path: value for path, value in summary.changes.items() if path.startswith("serving.")},
        cut_offs=_cut_off_table(summary),
        lengths=Table("", ["Tokens", "Samples"], [Row([_bin_label(bin), exact(bin.samples)]) for bin in bins]),
        method=_method_lines(summary),
    )


def _sentence(summary: DataSetSummary) -> str:
    about = "" if _certainty(summary) == "exact" else "about "
    return (
        f"{plural(summary.samples, 'sample')}. A request has {about}{_tokens(summary.prompt_tokens, summary)} tokens "
        f"of prompt and {_tokens(summary.answer_tokens, summary)} of answer, on average."
    )


def _figures(summary: DataSetSummary) -> list[Figure]:
    sure = _certainty(summary)
    mean, longest, share, lookup = summary.mean_tokens, summary.max_tokens, summary.answer_share, summary.lookup_length
    margin = (
        f"± {significant(summary.mean_tokens_margin, 1)} " if summary.mean_tokens_margin and summary.tokenizer else ""
    )
    replayed: Certainty = "measured" if summary.tokenizer else "estimated"
    return [
        Figure("mean_tokens", "Mean length", mean, _tokens(mean, summary), f"{margin}tokens", sure),
        Figure("max_tokens", "Longest", longest, _tokens(longest, summary), "tokens", sure),
        Figure("answer_share", "Answer share", share, percent(share), "of the tokens", sure),
        Figure("lookup_length", "n-gram length", lookup, f"{lookup:.2f}", "tokens per step", replayed),
    ]


def _bin_label(bin: Bin) -> str:
    return f"{exact(bin.above_tokens + 1)} to {exact(bin.up_to_tokens)}"


def _cut_off_table(summary: DataSetSummary) -> Table:
    rows = [
        Row(
            [exact(cut.max_tokens), *map(_loss, (cut.samples_cut_share, cut.answer_tokens_lost_share))],
            Action("Use", cut.changes),
        )
        for cut in summary.cut_offs
    ]
    return Table("", ["Cut-off", "Samples cut", "Answer tokens lost"], rows, text_columns=())


def _method_lines(summary: DataSetSummary) -> list[str]:
    measured = (
        "Every sample was measured."
        if summary.measured_samples >= summary.samples
        else f"Every row was counted, and {exact(summary.measured_samples)} were measured: a random sample from across "
        "the whole data set, and its largest rows."
    )
    tokenizer = f"Tokens are those of {summary.tokenizer}." if summary.tokenizer else "Tokens are estimated."
    language = "neither English nor Chinese" if summary.language == "other" else summary.language.title()
    return [
        f"Read from {' and '.join(f'“{column}”' for column in summary.columns)}. {tokenizer}",
        f"Most of the answers are in {language}.",
        measured,
        f"n-gram lookup was replayed on the answers as vLLM runs it, matching {LOOKUP_MATCH_TOKENS} tokens and "
        f"drafting {summary.lookup_draft_tokens}. A step without a match counts as 1. It holds for your traffic as "
        "far as these answers are like the model's own.",
    ]


def _certainty(summary: DataSetSummary) -> Certainty:
    if summary.tokenizer is None:
        return "estimated"
    return "exact" if summary.measured_samples >= summary.samples else "measured"


def _tokens(tokens: float, summary: DataSetSummary) -> str:
    return exact(tokens) if summary.tokenizer else significant(round(tokens), 2)


def _loss(share: float) -> str:
    return f"< {percent(_SMALLEST_SHARE)}" if share < _SMALLEST_SHARE else percent(share)
