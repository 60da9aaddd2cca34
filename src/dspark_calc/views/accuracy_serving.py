"""The serving part of the Accuracy view."""

from collections.abc import Sequence

from dspark_calc.accuracy.serving import (
    FAR_OFF,
    MANY_USERS,
    Errors,
    Scored,
    far_misses,
    plain_summaries,
    predicted_speeds,
    scored_runs,
    slowdowns,
    summaries,
)
from dspark_calc.accuracy.serving_runs import other_runs
from dspark_calc.catalog import load
from dspark_calc.forward.constants import FITTED, MEANINGS
from dspark_calc.render import formats
from dspark_calc.render.blocks import Axis, Block, Cell, Chart, Figure, Paragraph, Point, Row, Section, Series, Table
from dspark_calc.views.serving_words import hardware, speedup_cell, times, times_range

_SPEEDUPS, _SPEEDS = "serving-accuracy", "plain-accuracy"
_SPEEDUP_CLASSES = {
    "stated_length": "With a stated accepted length",
    "well_described": "Of those, well described",
    "one_device": "Of those, on one device",
    "tensor_parallel_moe": "Of those, tensor-parallel MoE",
    "estimated_length": "With our estimate of the length",
}
_PLAIN_CLASSES = {
    "all": "All",
    "dense": "Dense",
    "moe": "MoE",
    "one_user": "One user",
    "many_users": f"{MANY_USERS} users or more",
    "amd_server": "AMD, in vLLM or SGLang",
    "desktop": "llama.cpp and MLX",
}
_SPEEDUP_METHOD = (
    "Each decode speedup is predicted as Serve predicts it, from the run's accepted length and without its speeds, by "
    "constants fitted to the other sources only. The error is predicted over measured, less one. Slowdowns were sought "
    "out, so these runs are no random sample. The model's form and the range's width were chosen with them in view: "
    "expect somewhat larger errors on new ones."
)
_PLAIN_METHOD = (
    "Each cell is the median error and its 80th percentile, with the run's source left out of the fit. TensorRT-LLM is "
    "scored as vLLM. TTFT depends on how a benchmark sends its requests, and is too far off to plan by."
)


def serving_figures() -> Sequence[Figure]:
    speedups, plain = summaries()["stated_length"], plain_summaries()["all"]
    speed, throughput = plain["tpot_seconds"], plain["tokens_per_second"]
    assert speed and throughput
    in_range = f"median error on {speedups.runs} runs; {formats.percent(speedups.in_range / speedups.runs)} in range"
    total = f"median error on {speed.runs} runs; {formats.percent(throughput.median)} for total throughput"
    return [
        Figure(key, label, errors.median, formats.percent(errors.median), detail, "measured", opens=section)
        for key, label, errors, detail, section in (
            ("speedup_error", "Speedup", speedups, in_range, _SPEEDUPS),
            ("plain_speed_error", "Speed per user", speed, total, _SPEEDS),
        )
    ]


def serving_headline() -> str:
    worst = max((each for each in scored_runs() if each.run.states_length), key=lambda each: abs(each.error))
    missed = [each for each in slowdowns() if each.speedup.middle > 1]
    called = sum(each.speedup.low > 1 for each in missed)
    return (
        f"The worst speedup is {times(worst.speedup.middle)} for a measured {times(worst.run.speedup)} "
        f"({worst.run.model} on {worst.run.hardware}). Of {len(slowdowns())} slowdowns, {len(missed)} are put "
        f"above 1×, and {called or 'none'} called faster."
    )


def serving_readme_rows() -> list[tuple[str, str, str]]:
    speedups = summaries()["stated_length"]
    names = {"tpot_seconds": "Speed per user", "tokens_per_second": "Total throughput", "first_token_seconds": "TTFT"}
    held = f"; {formats.percent(speedups.in_range / speedups.runs)} in range"
    scored: list[tuple[str, Errors, str]] = [("Decode speedup, given the accepted length", speedups, held)]
    scored += [(f"{names[id]}, without a drafter", each, "") for id, each in plain_summaries()["all"].items() if each]
    return [
        (
            name,
            f"median {formats.percent(each.median)}{more}",
            f"{each.runs} runs from {each.sources} sources, likewise",
        )
        for name, each, more in scored
    ]


def serving_sections() -> Sequence[Section]:
    scored, others = scored_runs(), other_runs()
    unmodelled = [
        Row([Cell(run.model, href=run.source), run.hardware, speedup_cell(run.speedup), reason])
        for run, reason in others
    ]
    speedups: list[Block] = [
        Paragraph(_SPEEDUP_METHOD),
        _speedup_table(),
        _speedup_chart(scored),
        _misses_table(),
        Section("serving-runs", f"The {len(scored)} speedups", _speedup_runs(scored), folded=True),
        Section(
            "serving-unmodelled",
            f"The {len(others)} that the model cannot take",
            [Table("", ["Target", "Hardware", "Measured", "Why not"], unmodelled, (0, 1, 3))],
            folded=True,
        ),
    ]
    runs = Section("plain-runs", f"The {len(predicted_speeds())} runs", [_plain_runs()], folded=True)
    speeds: list[Block] = [Paragraph(_PLAIN_METHOD), _plain_table(), _constants(), runs]
    return [
        Section(_SPEEDUPS, "Speedup: predicted against measured", speedups),
        Section(_SPEEDS, "Speed without a drafter: predicted against measured", speeds),
    ]


def _speedup_table() -> Table:
    rows = [
        Row(
            [
                _SPEEDUP_CLASSES[id],
                f"{summary.runs} from {summary.sources}",
                formats.percent(summary.median),
                formats.percent(summary.worst_fifth),
                f"{summary.in_range} of {summary.runs}",
                formats.percent(summary.anchored_median),
            ]
        )
        for id, summary in summaries().items()
    ]
    columns = ["Runs", "Number from sources", "Median error", "80th percentile", "In range"]
    return Table("", [*columns, "Median, given the baseline speed"], rows)


def _described(scored: Scored) -> str:
    run = scored.run
    return f"{run.model}, {run.hardware}, {run.engine}, {formats.plural(run.scenario.serving.users, 'user')}"


def _misses_table() -> Table:
    causes = {row["id"]: row.get("likely_cause", "Not known.") for row in load("serving_runs")["runs"]}
    missed = {each.run.id: each for each in [*far_misses(), *(one for one in slowdowns() if one.speedup.middle > 1)]}
    rows = [
        Row(
            [
                Cell(_described(each), href=each.run.source),
                times(each.run.speedup, 2),
                times(each.speedup.middle, 2),
                causes[id],
            ]
        )
        for id, each in missed.items()
    ]
    caption = f"Well-described runs that are missed by over {formats.percent(FAR_OFF)}, and slowdowns put above 1×"
    return Table(caption, ["Run", "Measured", "Predicted", "Likely cause, not confirmed"], rows, (0, 3))


def _speedup_chart(scored: Sequence[Scored]) -> Chart:
    series = [
        Series(
            name,
            [Point(e.run.speedup, e.speedup.middle, _described(e)) for e in scored if e.run.states_length is stated],
            "dots" if stated else "rings",
        )
        for name, stated in (("Length stated", True), ("Length estimated", False))
    ]
    ends = [pick(each.run.speedup for each in scored) for pick in (min, max)]
    series.append(Series("No error", [Point(end, end) for end in ends], "dashed"))
    return Chart("Serving runs", Axis("Measured speedup", log=True), Axis("Predicted speedup", log=True), series)


def _speedup_runs(scored: Sequence[Scored]) -> list[Block]:
    columns = ["Target", "Hardware", "Engine", "Users", "k", "Length", "Measured", "Predicted", "Range", "Error"]
    note = (
        "Lengths include the bonus token. * The length is approximate or borrowed, or the target is known only in "
        "outline. † The length is our estimate. Another engine is scored as the nearest of ours."
    )
    return [Table("", columns, list(map(_run_row, scored)), (0, 1, 2), sortable=True), Paragraph(note, quiet=True)]


def _signed(error: float) -> str:
    return f"{error:+z.0%}".replace("-", "−")


def _run_row(scored: Scored) -> Row:
    run, predicted, acceptance = scored.run, scored.speedup, scored.run.service.acceptance
    return Row(
        [
            Cell(run.model + " *" * run.is_rough, href=run.source, detail=run.assumed),
            run.hardware,
            f"{run.engine}, {run.method}",
            Cell(str(run.scenario.serving.users), run.scenario.serving.users),
            Cell(str(acceptance.draft_tokens), acceptance.draft_tokens),
            Cell(f"{acceptance.length:.2f}{' †' * (not run.states_length)}", acceptance.length),
            Cell(times(run.speedup, 2), run.speedup),
            Cell(times(predicted.middle, 2), predicted.middle),
            Cell(times_range(predicted.low, predicted.high), predicted.low),
            Cell(_signed(scored.error), abs(scored.error), tone="neutral" if scored.is_in_range else "bad"),
        ]
    )


def _errors_text(errors: Errors | None) -> str:
    return (
        f"{formats.percent(errors.median)}; {formats.percent(errors.worst_fifth)} on {errors.runs}" if errors else "–"
    )


def _plain_table() -> Table:
    rows = [Row([_PLAIN_CLASSES[id], *map(_errors_text, each.values())]) for id, each in plain_summaries().items()]
    return Table("", ["Runs", "Speed per user", "Total throughput", "TTFT"], rows)


def _constants() -> Table:
    rows = [Row([*MEANINGS[name], formats.significant(value)]) for name, value in FITTED._asdict().items()]
    return Table(
        "The constants of speeds and speedups, fitted to all runs", ["Symbol", "Meaning", "Value"], rows, (0, 1)
    )


def _plain_runs() -> Table:
    rows = []
    for run, predicted in predicted_speeds().items():
        cells: list[Cell | str] = [
            Cell(run.service.target.name.rpartition("/")[2], href=run.source),
            f"{hardware(run.service.deployment.cluster)}, {run.engine}",
            Cell(formats.exact(run.users), run.users),
        ]
        writers = (formats.duration, formats.significant, formats.duration)
        for measured, ours, write in zip(run.measured, predicted, writers, strict=True):
            error = ours / measured - 1 if ours and measured else 0
            cells.append(Cell(f"{write(measured)} ({_signed(error)})", abs(error)) if measured else "–")
        rows.append(Row(cells))
    columns = ["Target", "Served on", "Users", "TPOT", "Tokens/s in all", "TTFT"]
    return Table("As measured, with our error in brackets", columns, rows, (0, 1), sortable=True)
