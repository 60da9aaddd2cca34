"""The accepted length's part of the Accuracy view."""

from collections.abc import Mapping, Sequence

from dspark_calc.acceptance.fitted import FITTED
from dspark_calc.accuracy.acceptance import (
    SMALL_RUN_SAMPLES,
    ScoredReport,
    ScoredRun,
    Summary,
    scored_reports,
    scored_runs,
    summaries,
)
from dspark_calc.accuracy.scoring import Prediction
from dspark_calc.catalog import load
from dspark_calc.render import formats
from dspark_calc.render.blocks import Axis, Block, Cell, Chart, Figure, Paragraph, Point, Row, Section, Series, Table

_SECTION = "acceptance-accuracy"
_CLASSES = {
    "all": "All chat, code and maths runs",
    "small": f"Below {SMALL_RUN_SAMPLES:,} samples",
    "all_by_defaults": "All, with the default batch, anchors, lengths and vocabulary",
    "small_by_defaults": f"Below {SMALL_RUN_SAMPLES:,} samples, with those defaults",
    "dspark": "DSpark",
    "dflash": "DFlash",
    "eagle3": "EAGLE-3",
    "other_answers": "Trained on answers that are not the target's",
    "agent": "Tool calls, which the fit does not use",
    "pilot_to_epochs": "After a pilot with fewer epochs",
    "pilot_to_samples": "After a pilot with fewer samples",
}
_EXISTING = {
    "existing": "All drafters that exist",
    "published": "With a length from its publisher",
    "inferred": "With none: inferred from its method, maker and target",
    "mtp": "MTP",
    "draft_model": "A small model",
}
_CONSTANTS = {
    "data_shift": "What 100,000 samples, seen once, fall short of endless data",
    "data_exponent": "The power of the data with which that shrinks (no shift)",
    "greedy_shift": "From temperature 1 to 0",
    "thinking_shift": "Thinking, on code and maths, with a drafter trained for it",
    "agent_shift": "From chat to tool calls",
    "long_prompt_shift": "Each doubling of the context beyond the longest in training",
    "chinese_shift": "Chinese, for a drafter trained on English",
    "other_language_shift": "Another language, for the same",
    "error": "The range, as the logarithm of a ratio of lengths (no shift)",
}
_METHOD = (
    "A run is one published checkpoint on one benchmark. Each is predicted as Train predicts it, from the inputs that "
    "its source states, with constants and a range fitted to the other sources only. The error is predicted over "
    "measured, less one. “The paper's value” is its fully trained drafter of the same method, workload and k: a fair "
    "guess for the many runs near its budget, and a poor one for small runs."
)
_LIMITS = (
    "The model's form and its judgements were chosen with these runs in view, and three sources supply two thirds of "
    "them, so expect somewhat larger errors on new ones."
)
_EXISTING_METHOD = (
    "Most picks are drafters that exist already. Each length here was measured by someone other than the drafter's "
    "publisher, and is predicted from the other sources only. Many come from a handful of prompts, and the model's "
    "form was chosen with them and the contests in view. Reuse on a fine-tune, warm starts, other languages and n-gram "
    "lookup have too few measurements to be scored."
)


def acceptance_figures() -> Sequence[Figure]:
    every = summaries()["all"]
    detail = f"median error on {every.runs} runs; {_in_range(every)} in range"
    text = formats.percent(every.median_error)
    return [Figure("acceptance_error", "Accepted length", every.median_error, text, detail, "measured", opens=_SECTION)]


def acceptance_headline() -> str:
    other = formats.percent(summaries()["other_answers"].median_error)
    return f"An accepted length is off by a median {other} where the training answers were not the target's own."


def acceptance_readme_rows() -> list[tuple[str, str, str]]:
    names = {
        "existing": "Accepted length of a drafter that exists",
        "all": "Accepted length, from a training recipe",
        "small": f"The same, below {SMALL_RUN_SAMPLES:,} samples",
    }
    return [
        (
            name,
            f"median {formats.percent(summary.median_error)}; {_in_range(summary)} in range",
            f"{summary.runs} results from {summary.sources} sources, each left out of the fit in turn",
        )
        for id, name in names.items()
        for summary in [summaries()[id]]
    ]


def acceptance_sections() -> Sequence[Section]:
    scored = scored_runs()
    blocks: list[Block] = [
        Paragraph(_METHOD),
        _summary_table(_CLASSES),
        _chart(scored),
        Paragraph(f"{_worst_misses(scored)} {_LIMITS}"),
        _constants_table(),
        Section("acceptance-runs", f"The {len(scored)} runs", _runs(scored), folded=True),
        Section("acceptance-left-out", "Runs that are left out", [_left_out_table()], folded=True),
    ]
    reported = Section("acceptance-reports", f"The {len(scored_reports())} lengths", _reports(), folded=True)
    existing: list[Block] = [Paragraph(_EXISTING_METHOD), _summary_table(_EXISTING), reported]
    return [
        Section("acceptance-existing", "Accepted length of a drafter that exists", existing),
        Section(_SECTION, "Accepted length of a drafter that you train", blocks),
    ]


def _in_range(summary: Summary) -> str:
    return formats.percent(summary.share_in_range)


def _summary_table(classes: Mapping[str, str]) -> Table:
    rows = [
        Row(
            [
                name,
                f"{summary.runs} from {summary.sources}",
                formats.percent(summary.median_error),
                formats.percent(summary.papers_median_error),
                formats.percent(summary.worst_fifth_error),
                _in_range(summary),
                f"{summary.median_width:.2f}; {summary.most_width:.2f}",
            ]
        )
        for id, name in classes.items()
        for summary in [summaries()[id]]
    ]
    columns = ["Runs", "Number from sources", "Median error", "Always the paper's value", "80th percentile", "In range"]
    return Table("", [*columns, "High over low: median; widest"], rows)


def _described(scored: ScoredRun) -> str:
    run = scored.run
    return f"{run.method.label} for {run.target}, {run.samples:,} samples, on {run.benchmark}"


def _worst_misses(scored: Sequence[ScoredRun]) -> str:
    high, low = (pick(scored, key=lambda each: each.prediction.error) for pick in (max, min))
    misses = [
        f"{each.prediction.predicted.middle:.2f} for a measured {each.run.length:.2f} ({_described(each)}"
        f"{'' if each.run.own_answers else ', trained on answers not its own'})"
        for each in (high, low)
    ]
    return f"The worst misses are {misses[0]} and {misses[1]}."


def _chart(scored: Sequence[ScoredRun]) -> Chart:
    points: dict[str, list[Point]] = {}
    for each in scored:
        name = each.run.method.label if each.run.own_answers else "Answers not the target's"
        points.setdefault(name, []).append(Point(each.run.length, each.prediction.predicted.middle, _described(each)))
    ends = [pick(each.run.length for each in scored) for pick in (min, max)]
    series = [Series(name, dots, "dots") for name, dots in points.items()]
    series.append(Series("No error", [Point(end, end) for end in ends], "dashed"))
    return Chart("Training runs", Axis("Measured accepted length"), Axis("Predicted accepted length"), series)


def _constants_table() -> Table:
    rows = [Row([_CONSTANTS[name], formats.significant(value)]) for name, value in FITTED._asdict().items()]
    caption = "The constants, fitted to all sources. A shift adds to the log-odds that a drafted token is accepted"
    return Table(caption, ["Constant", "Value"], rows)


def _runs(scored: Sequence[ScoredRun]) -> list[Block]:
    columns = ["Target", "Method", "Benchmark", "Samples", "Epochs", "k", "Measured", "Predicted", "Range", "Error"]
    note = (
        "Lengths include the bonus token. * The source leaves its samples, epochs, depth, k, temperature or thinking "
        "to be assumed. † Trained on answers that are not the target's. ‡ Measured by the trainer, not by decoding."
    )
    return [Table("", columns, list(map(_run_row, scored)), (0, 1, 2), sortable=True), Paragraph(note, quiet=True)]


def _run_row(scored: ScoredRun) -> Row:
    run = scored.run
    return Row(
        [
            Cell(run.target + " *" * run.is_rough + " †" * (not run.own_answers), href=run.source),
            f"{run.method.label}, {formats.plural(run.layers, 'layer')}",
            f"{run.benchmark}, T {run.temperature:g}{', thinking' * run.thinking}{' ‡' * run.offline}",
            Cell(formats.count(run.samples), run.samples),
            Cell(f"{run.epochs:g}", run.epochs),
            Cell(str(run.draft_tokens), run.draft_tokens),
            *_outcome_cells(scored.prediction),
        ]
    )


def _outcome_cells(prediction: Prediction) -> list[Cell]:
    predicted, error = prediction.predicted, f"{prediction.error:+z.0%}".replace("-", "−")
    return [
        Cell(f"{prediction.measured:.2f}", prediction.measured),
        Cell(f"{predicted.middle:.2f}", predicted.middle),
        Cell(f"{predicted.low:.1f} to {predicted.high:.1f}", predicted.low),
        Cell(error, abs(prediction.error), tone="neutral" if prediction.is_in_range else "bad"),
    ]


def _reports() -> list[Block]:
    columns = ["Drafter", "Target", "Workload", "k", "Measured", "Predicted", "Range", "Error"]
    note = Paragraph("* From a handful of prompts, or on an assumed workload.", quiet=True)
    return [Table("", columns, list(map(_report_row, scored_reports())), (0, 1, 2), sortable=True), note]


def _report_row(scored: ScoredReport) -> Row:
    subject, lengths = scored.report.subject, scored.report.lengths
    size = f" of {formats.count(subject.params)}" if subject.params else ""
    name = subject.listing.id if subject.listing else subject.method.label + size
    return Row(
        [
            Cell(name + " *" * lengths.weak, href=lengths.source if "://" in lengths.source else ""),
            subject.target.rpartition("/")[2],
            scored.workload,
            Cell(str(lengths.draft_tokens), lengths.draft_tokens),
            *_outcome_cells(scored.prediction),
        ]
    )


def _lengths(low: float, high: float) -> str:
    return formats.span(low, high, formats.significant)


def _left_out_table() -> Table:
    rows = [
        Row([Cell(run["target"], href=run["source"]), _lengths(*run["lengths"]), run["why"]])
        for run in load("acceptance_runs")["left_out"]
    ]
    return Table("", ["Target", "Measured", "Why"], rows, (0, 2))
