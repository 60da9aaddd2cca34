"""The serving part of the Accuracy view."""

from collections.abc import Sequence

from dspark_calc.accuracy.scoring import Score
from dspark_calc.accuracy.serving import (
    FAR_OFF,
    MANY_USERS,
    Scored,
    far_misses,
    plain_scores,
    predicted_speeds,
    scored_runs,
    slowdowns,
    speedup_scores,
    swept,
)
from dspark_calc.accuracy.serving_runs import ModelledRun, host_runs, other_runs, plain_runs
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
    "several_users": "Of those, with several users",
    "tensor_parallel_moe": "Of those, tensor-parallel MoE",
    "estimated_length": "With our estimate of the length",
    "draft_model": "A small model as the drafter",
    "host": "MTP, with experts in host memory",
}
_PLAIN_CLASSES = {
    "all": "All",
    "dense": "Dense",
    "moe": "MoE",
    "one_user": "One user",
    "many_users": f"{MANY_USERS} users or more",
    "amd_server": "AMD, in vLLM or SGLang",
    "desktop": "llama.cpp and MLX",
    "host": "Weights in host memory, or a CPU alone",
    "host_well_described": "Of those, well described",
}
_SPEEDUP_METHOD = (
    "Each speedup is predicted as Serve predicts it, from the run's accepted length and without its speeds, by "
    "constants fitted to the other sources only. The error is predicted over measured, less one. Slowdowns were sought "
    "out, so these runs are no random sample. The model's form and the range's width were chosen with them in view: "
    "expect somewhat larger errors on new ones."
)
_PLAIN_METHOD = (
    "Each cell is the median error and its 80th percentile, with the run's source left out of the fit. TensorRT-LLM is "
    "scored as vLLM. TTFT depends on how a benchmark sends its requests, and is too far off to plan by."
)


def serving_figures() -> Sequence[Figure]:
    (speedups, _), plain = speedup_scores()["stated_length"], plain_scores()["all"]
    speed, throughput = plain["tpot_seconds"], plain["tokens_per_second"]
    assert speed and throughput
    in_range = f"median error on {speedups.runs} runs; {formats.percent(speedups.share_in_range)} in range"
    total = f"median error on {speed.runs} runs; {formats.percent(throughput.median_error)} for total throughput"
    return [
        Figure(key, label, error, formats.percent(error), detail, "measured", opens=section)
        for key, label, error, detail, section in (
            ("speedup_error", "Speedup, given the length", speedups.median_error, in_range, _SPEEDUPS),
            ("plain_speed_error", "Speed per user", speed.median_error, total, _SPEEDS),
        )
    ]


def serving_headline() -> str:
    worst = far_misses()[0]
    missed = [each.prediction.predicted for each in slowdowns() if each.prediction.predicted.middle > 1]
    called = sum(each.low > 1 for each in missed)
    return (
        f"The worst miss is {times(worst.prediction.predicted.middle)} for a measured {times(worst.run.speedup)} "
        f"({worst.run.model} on {worst.run.hardware}). Of {len(slowdowns())} slowdowns, {len(missed)} are put "
        f"above 1×, and {called or 'none'} called faster."
    )


def serving_readme_rows() -> list[tuple[str, str, str]]:
    speedups, plain = speedup_scores()["stated_length"][0], plain_scores()
    names = {"tpot_seconds": "Speed per user", "tokens_per_second": "Total throughput", "first_token_seconds": "TTFT"}
    scored = [
        ("Speedup, given the accepted length", speedups, f"; {formats.percent(speedups.share_in_range)} in range"),
        ("Speedup with a small draft model", speedup_scores()["draft_model"][0], ""),
        *((f"{names[id]}, without a drafter", each, "") for id, each in plain["all"].items()),
        ("Speed with weights in host memory", plain["host_well_described"]["tpot_seconds"], ""),
    ]
    return [
        (
            name,
            f"median {formats.percent(each.median_error)}{more}",
            f"{each.runs} runs from {each.sources} sources, likewise",
        )
        for name, each, more in scored
        if each
    ]


def serving_sections() -> Sequence[Section]:
    scored, others = scored_runs(), other_runs()
    small = [each for each in scored if each.run.collection == "draft_model"]
    trained = [each for each in scored if each.run.collection != "draft_model"]
    unmodelled = [
        Row([Cell(run.model, href=run.source), run.hardware, speedup_cell(run.speedup), reason])
        for run, reason in others
    ]
    speedups: list[Block] = [
        Paragraph(_SPEEDUP_METHOD),
        _speedup_table(),
        _speedup_chart(scored),
        _misses_table(),
        Section(
            "serving-runs", f"The {len(trained)} speedups of trained drafters", _speedup_runs(trained), folded=True
        ),
        Section("draft-model-runs", f"The {len(small)} of small draft models", _speedup_runs(small), folded=True),
        Section("draft-token-sweeps", f"The best k in {len(swept())} sweeps", [_sweeps_table()], folded=True),
        Section(
            "serving-unmodelled",
            f"The {len(others)} that the model cannot take",
            [Table("", ["Target", "Hardware", "Measured", "Why not"], unmodelled, (0, 1, 3))],
            folded=True,
        ),
    ]
    speeds: list[Block] = [
        Paragraph(_PLAIN_METHOD),
        _plain_table(),
        _constants(),
        Section("plain-runs", f"The {len(plain_runs())} runs", [_plain_runs()], folded=True),
        Section("host-runs", f"The {len(host_runs())} with weights in host memory", _host_runs(), folded=True),
    ]
    return [
        Section(_SPEEDUPS, "Speedup: predicted against measured", speedups),
        Section(_SPEEDS, "Speed without a drafter: predicted against measured", speeds),
    ]


def _speedup_table() -> Table:
    rows = [
        Row(
            [
                _SPEEDUP_CLASSES[id],
                f"{alone.runs} from {alone.sources}",
                formats.percent(alone.median_error),
                formats.percent(alone.worst_fifth_error),
                signed(alone.bias),
                f"{alone.in_range} of {alone.runs}",
                formats.percent(anchored.median_error),
            ]
        )
        for id, (alone, anchored) in speedup_scores().items()
    ]
    columns = ["Runs", "Number from sources", "Median error", "80th percentile", "Bias", "In range"]
    return Table("", [*columns, "Median, given the baseline speed"], rows)


def _described(run: ModelledRun) -> str:
    return f"{run.model}, {run.hardware}, {run.engine}, {formats.plural(run.scenario.serving.users, 'user')}"


def _misses_table() -> Table:
    causes = {row["id"]: row.get("likely_cause", "Not known.") for row in load("serving_runs")["runs"]}
    above_one = (each for each in slowdowns() if each.prediction.predicted.middle > 1)
    rows = [
        Row(
            [
                Cell(f"{_described(run)}, {run.method}, k = {run.service.draft_tokens}", href=run.source),
                times(run.speedup, 2),
                times(prediction.predicted.middle, 2),
                causes[run.id],
            ]
        )
        for run, prediction, _ in dict.fromkeys([*far_misses(), *above_one])
    ]
    caption = f"Well-described runs that are missed by over {formats.percent(FAR_OFF)}, and slowdowns put above 1×"
    return Table(caption, ["Run", "Measured", "Predicted", "Likely cause, not confirmed"], rows, (0, 3))


def _sweeps_table() -> Table:
    rows = [
        Row(
            [
                Cell(_described(each.best), href=each.best.source),
                each.best.method,
                *(str(run.scenario.serving.draft_tokens) for run in each),
                formats.percent(each.regret),
            ]
        )
        for each in swept()
    ]
    caption = "Our k is the best of those that the source ran, given their accepted lengths"
    return Table(caption, ["Run", "Drafter", "Best k", "Our k", "Speed lost"], rows, (0, 1))


def _speedup_chart(scored: Sequence[Scored]) -> Chart:
    series = [
        Series(
            name,
            [
                Point(run.speedup, prediction.predicted.middle, _described(run))
                for run, prediction, _ in scored
                if run.states_length is stated
            ],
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


def signed(error: float, decimals: int = 0) -> str:
    return f"{error:+z.{decimals}%}".replace("-", "−")


def _run_row(scored: Scored) -> Row:
    run, prediction, _ = scored
    predicted, acceptance = prediction.predicted, run.service.acceptance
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
            Cell(signed(prediction.error), abs(prediction.error), tone="neutral" if prediction.is_in_range else "bad"),
        ]
    )


def _errors_text(errors: Score | None) -> str:
    return (
        f"{formats.percent(errors.median_error)}; {formats.percent(errors.worst_fifth_error)} on {errors.runs}"
        if errors
        else "–"
    )


def _plain_table() -> Table:
    rows = [Row([_PLAIN_CLASSES[id], *map(_errors_text, each.values())]) for id, each in plain_scores().items()]
    return Table("", ["Runs", "Speed per user", "Total throughput", "TTFT"], rows)


def _constants() -> Table:
    rows = [Row([*MEANINGS[name], formats.significant(value)]) for name, value in FITTED._asdict().items()]
    return Table(
        "The constants of speeds and speedups, fitted to all runs", ["Symbol", "Meaning", "Value"], rows, (0, 1)
    )


def _plain_runs() -> Table:
    rows = []
    for run in plain_runs():
        cells: list[Cell | str] = [
            Cell(run.service.target.name.rpartition("/")[2], href=run.source),
            f"{hardware(run.service.deployment.cluster)}, {run.engine}",
            Cell(formats.exact(run.users), run.users),
        ]
        writers = (formats.duration, formats.significant, formats.duration)
        for measured, ours, write in zip(run.measured, predicted_speeds()[run], writers, strict=True):
            error = ours / measured - 1 if ours and measured else 0
            cells.append(Cell(f"{write(measured)} ({signed(error)})", abs(error)) if measured else "–")
        rows.append(Row(cells))
    columns = ["Target", "Served on", "Users", "TPOT", "Tokens/s in all", "TTFT"]
    return Table("As measured, with our error in brackets", columns, rows, (0, 1), sortable=True)


def _host_runs() -> list[Block]:
    rows = []
    for run in host_runs():
        measured, ours = (1 / (speeds.tpot_seconds or 1) for speeds in (run.measured, predicted_speeds()[run]))
        deployment = run.service.deployment
        layers = deployment.target.layers if deployment.work.is_cpu else deployment.host_layers
        cells: list[Cell | str] = [
            Cell(run.service.target.name.rpartition("/")[2] + " *" * run.is_rough, href=run.source),
            f"{run.hardware}, {run.engine}",
            Cell(f"{layers} of {deployment.target.layers}", layers),
            *(Cell(formats.significant(speed), speed) for speed in (measured, ours)),
            Cell(signed(ours / measured - 1), abs(ours / measured - 1)),
        ]
        rows.append(Row(cells))
    columns = ["Shape of the target", "GPU and host memory", "Layers on the host", "Tokens/s", "Predicted", "Error"]
    note = "* The source gives only a range of speeds, or not the layers, which are then the fewest that fit."
    return [Table("", columns, rows, (0, 1), sortable=True), Paragraph(note, quiet=True)]
