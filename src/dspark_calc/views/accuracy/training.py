"""The training half of the Accuracy view."""

from collections.abc import Callable, Sequence

from dspark_calc.accuracy.training import (
    Check,
    drafter_checks,
    left_out_errors,
    out_of_memory_runs,
    run_checks,
    score_of,
    traced_revision,
    traces,
    unpredicted_runs,
)
from dspark_calc.render.blocks import (
    Axis,
    Block,
    Bullets,
    Cell,
    Chart,
    Figure,
    Paragraph,
    Point,
    Row,
    Section,
    Series,
    Table,
)
from dspark_calc.render.formats import disk, duration, exact, memory, percent, significant
from dspark_calc.training import efficiency
from dspark_calc.training.trainers import TRAINERS
from dspark_calc.views.accuracy.serving import signed

_UNMEASURED = (
    "DeepSpec under torch.compile. Our compiled runs failed or did not start in time, so plans leave it off.",
    "Today's launch commands. An earlier plan was run, and its capture batch and memory figure were corrected since.",
    "The speed and CUDA memory of NeMo Automodel, and the allocator's reserve in any trainer but DeepSpec.",
    "Any device but the H100 and H200. Others are scaled by their best matmul rate and their memory bandwidth.",
    "More than two training GPUs, Automodel's sharding, and the time that gradients take over a link.",
    "Reading the cache, writing checkpoints, and regenerating the data.",
    "Fragmentation over a long run, and the caches of all trainers but DeepSpec.",
)
_SUMMARY = ("Figure", "Runs", "Error")


def _steps(*, short_of_memory: bool = False) -> list[Check]:
    return run_checks("step_seconds", short_of_memory=short_of_memory)


def training_figures() -> Sequence[Figure]:
    steps, cramped = score_of(_steps()), score_of(_steps(short_of_memory=True))
    worst, fitted = steps.worst_error, sum(check.sets_constant for check in _steps())
    detail = (
        f"worst error on {steps.runs} GPU runs; {fitted} set its constants. "
        f"{percent(cramped.worst_error)} on {cramped.runs} more, short of memory"
    )
    label = "Training step time"
    return [Figure("step_time_error", label, worst, percent(worst), detail, "measured", opens="training-time")]


def training_readme_rows() -> list[tuple[str, str, str]]:
    figures, steps = run_checks("peak_memory_bytes"), score_of(_steps())
    left_out = max(map(abs, left_out_errors().values()))
    return [
        ("Training: memory", _span(figures), f"All that {len(figures)} DeepSpec runs took from the card"),
        (
            "Training: step time",
            f"at most {percent(steps.worst_error)}",
            f"{steps.runs} runs on H100 and H200; {percent(left_out)} with a trainer's runs left out of the fit",
        ),
    ]


def training_sections() -> Sequence[Section]:
    return [
        Section("training-time", "Training: time", _time()),
        Section("training-memory", "Training: memory, FLOPs and sizes", _memory()),
        Section("training-unmeasured", "Training: what no GPU measurement backs", [Bullets(_UNMEASURED)]),
        Section("training-runs", "Training: every run", _runs(), folded=True),
    ]


def _time() -> list[Block]:
    steps, fit = _steps(), efficiency.FITTED
    constants = (
        f"Six constants give every step time: matmuls reach {percent(fit.matmul_share)} of the device's best "
        f"rate, other kernels {percent(fit.bandwidth_share)} of its memory bandwidth, torch.compile leaves "
        f"{percent(fit.compiled_traffic_share)} of their bytes, the layers take at least "
        f"{duration(fit.host_seconds)} a micro-step and {duration(fit.host_seconds_per_layer)} more for "
        f"each, and Gemma's uncompiled attention runs {fit.unfused_attention_slowdown:g} times slower than a "
        "matmul, which rests on one run. Most runs helped to set them, and those held out are all of one target on "
        "one card, so expect larger errors elsewhere."
    )
    rows = [
        _summary("Step time, runs that set constants", [check for check in steps if check.sets_constant]),
        _summary("Step time, runs held out", [check for check in steps if not check.sets_constant]),
        _summary("Step time on mixed lengths and short of memory, held out", _steps(short_of_memory=True)),
        _summary("Capture rate; three runs set its three constants", run_checks("capture_tokens_per_second")),
    ]
    left_out = [Row([TRAINERS[id].name, f"{error:+.0%}".replace("-", "−")]) for id, error in left_out_errors().items()]
    return [
        Paragraph(constants),
        Table("Predicted over measured, less one", _SUMMARY, rows),
        _chart(steps),
        Table("Refitted without any of a trainer's runs", ["Trainer left out", "Worst error of its steps"], left_out),
    ]


def _summary(what: str, checks: list[Check]) -> Row:
    return Row([what, str(len(checks)), _span(checks)])


def _span(checks: list[Check]) -> str:
    errors = sorted(check.prediction.error for check in checks)
    return " to ".join(dict.fromkeys((_signed(errors[0]), _signed(errors[-1]))))


def _signed(error: float) -> str:
    return "none" if error == 0 else signed(error, 1)


def _seconds(seconds: float) -> str:
    return duration(seconds, 3)


def _memory() -> list[Block]:
    fit = efficiency.FITTED
    reserve = (
        f"Runs that finished short of memory held up to {percent(fit.reserve_share)} beyond their tensors, so a plan "
        "needs that much to fit. With room, PyTorch also keeps the buffers that another part of the step has freed, "
        "and Train's figure counts them. A plan without room for those is tight. A capture of changing lengths needed "
        f"{fit.least_capture_copies:g} times its batch's tensors, and took {fit.most_capture_copies:g} times with room."
    )
    rows = [
        _summary("Peak of the allocated tensors", run_checks("peak_tensor_bytes")),
        _summary("Train's memory figure, against all that a run took", run_checks("peak_memory_bytes")),
        _summary("The capture's memory; these runs set its constants", run_checks("capture_memory_bytes")),
        _summary("Cache; one sets the paper's mean length", run_checks("cache_bytes")),
        _summary("Parameters of published drafters", drafter_checks()),
    ]
    failures = out_of_memory_runs()
    foreseen = sum(not run.estimate().fits for run in failures)
    rows.append(Row(["Runs that ran out of memory", str(len(failures)), f"{foreseen} predicted"]))
    method = (
        "A trace runs the trainer's own model, loss and optimizer on tensors that have shapes but no data. The "
        "formulas were written against these traces. speculators compiles, so its peak is set beside the least that "
        "the compiled code can hold."
    )
    columns = ["Trainer", "Traces", "Worst error of the matmul FLOPs", "Worst error of the peak"]
    return [
        Table("Predicted over measured, less one", _SUMMARY, rows),
        Paragraph(reserve),
        Table("Against traces", columns, [_trace_row(trainer) for trainer in TRAINERS if traces(trainer)]),
        Paragraph(method, quiet=True),
    ]


def _runs() -> list[Block]:
    failures = [
        Row([Cell(run.name, href=run.source), Cell("fits", tone="bad") if run.estimate().fits else "does not fit"])
        for run in out_of_memory_runs()
    ]
    reasons = [Row([Cell(run["name"], href=run["source"]), run["reason"]]) for run in unpredicted_runs()]
    note = (
        "Runs marked “ours” were measured for this project. Where a size sets a constant, part of the drafter's shape "
        "was worked back from its count, or the data's mean length from its cache."
    )
    return [
        Paragraph(note, quiet=True),
        _table("One optimizer step", _steps(), _seconds),
        _table("One step on mixed lengths, with little memory to spare", _steps(short_of_memory=True), _seconds),
        _table("Tokens that one GPU captures in a second", run_checks("capture_tokens_per_second"), significant),
        _table("Peak of the allocated tensors", run_checks("peak_tensor_bytes"), memory),
        _table("Train's memory figure, against reserve and context", run_checks("peak_memory_bytes"), memory),
        _table("The capture's memory", run_checks("capture_memory_bytes"), memory),
        Table("Runs that ran out of memory", ["Run", "Predicted"], failures, (0, 1)),
        _table("Parameters in published checkpoints", drafter_checks(), exact),
        _table("Caches", run_checks("cache_bytes"), lambda size: disk(size, 4)),
        _table("Checkpoints", run_checks("checkpoint_bytes"), lambda size: disk(size, 4)),
        Table(f"The {len(reasons)} runs that the model cannot predict", ["Run", "Why not"], reasons, (0, 1)),
    ]


def _trace_row(trainer: str) -> Row:
    traced = traces(trainer)
    flops, peak = max(abs(each.flops_error) for each in traced), max(abs(each.peak_error) for each in traced)
    name = Cell(TRAINERS[trainer].name, href=traced_revision(trainer))
    return Row([name, str(len(traced)), "under 0.01%" if flops < 1e-4 else percent(flops), percent(peak)])


def _table(caption: str, checks: list[Check], write: Callable[[float], str]) -> Table:
    rows = [
        Row(
            [
                Cell(check.name, href=check.prediction.source),
                write(check.prediction.measured),
                write(check.prediction.predicted.middle),
                _signed(check.prediction.error),
                "yes" if check.sets_constant else "no",
            ]
        )
        for check in checks
    ]
    return Table(caption, ["Source", "Measured", "Predicted", "Error", "Sets a constant"], rows)


def _chart(steps: list[Check]) -> Chart:
    def points(fitted: bool) -> list[Point]:
        return [
            Point(check.prediction.measured, check.prediction.predicted.middle, check.name)
            for check in steps
            if check.sets_constant == fitted
        ]

    ends = (
        0.8 * min(check.prediction.measured for check in steps),
        1.2 * max(check.prediction.measured for check in steps),
    )
    series = [
        Series("Sets a constant", points(True), "rings"),
        Series("Held out", points(False), "dots"),
        Series("No error", [Point(end, end) for end in ends], "dashed"),
    ]
    axes = Axis("Measured step, seconds", log=True), Axis("Predicted step, seconds", log=True)
    return Chart("Training steps", *axes, [each for each in series if each.points])
