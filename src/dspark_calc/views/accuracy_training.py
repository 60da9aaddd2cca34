"""The training half of the Accuracy view."""

from collections.abc import Callable, Sequence

from dspark_calc.accuracy.training import (
    Check,
    capped_checks,
    context_bytes,
    drafter_checks,
    left_out_errors,
    memory_figure_checks,
    out_of_memory_runs,
    reserve_shares,
    run_checks,
    traced_revision,
    traces,
    unpredicted_runs,
    worst_error,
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

_UNMEASURED = (
    "DeepSpec under torch.compile, which its Qwen configs turn on. Our compiled runs failed or did not start in time.",
    "The speed and CUDA memory of NeMo Automodel. Its FLOPs and tensors are traced.",
    "Any device but the H100 and H200. Others are scaled by their best matmul rate and their memory bandwidth.",
    "More than two training GPUs, Automodel's sharding, and the time that gradients take over a link.",
    "Reading the cache, writing checkpoints, and regenerating the data.",
    "Fragmentation over a long run, and the caches of all trainers but DeepSpec.",
)
_RANGES = (
    (
        "A step on an H100 or H200: SpecForge, speculators, or eager DeepSpec on samples of one length",
        efficiency.MEASURED_STEP,
        "The worst error of such runs, rounded up",
    ),
    ("Any other step", efficiency.UNMEASURED_STEP, "A judgement that covers the mixed runs and each trainer left out"),
    ("A step that you measured", efficiency.CALIBRATED_STEP, "A judgement"),
    ("Capture", efficiency.CAPTURE, "A judgement that covers the measured rates"),
    ("Storage", efficiency.STORAGE, "A judgement"),
    ("Regeneration", efficiency.REGENERATION, "A judgement"),
)
_SUMMARY = ("Figure", "Runs", "Error")


def training_figures() -> Sequence[Figure]:
    steps, capped = run_checks("step_seconds"), capped_checks("step_seconds")
    worst, fitted = worst_error(steps), sum(check.sets_constant for check in steps)
    detail = (
        f"worst error on {len(steps)} GPU runs; {fitted} set its constants. "
        f"{percent(worst_error(capped))} on {len(capped)} more, short of memory"
    )
    label = "Training step time"
    return [Figure("step_time_error", label, worst, percent(worst), detail, "measured", opens="training-time")]


def training_readme_rows() -> list[tuple[str, str, str]]:
    peaks, figures, steps = run_checks("peak_tensor_bytes"), memory_figure_checks(), run_checks("step_seconds")
    left_out = max(map(abs, left_out_errors().values()))
    return [
        (
            "Training: allocated tensors, not the page's memory figure",
            f"at most {percent(worst_error(peaks))}",
            f"{len(peaks)} GPU runs. The page adds an assumed reserve, and is {_span(figures)} from what "
            f"{len(figures)} runs took with room to spare",
        ),
        (
            "Training: step time",
            f"at most {percent(worst_error(steps))}",
            f"{len(steps)} runs on H100 and H200; {percent(left_out)} with a trainer's runs left out of the fit",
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
    steps, fit = run_checks("step_seconds"), efficiency.FITTED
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
        _summary("Step time on mixed lengths and short of memory, held out", capped_checks("step_seconds")),
        _summary("Capture rate; two runs set its two constants", run_checks("capture_tokens_per_second")),
    ]
    left_out = [Row([TRAINERS[id].name, f"{error:+.0%}".replace("-", "−")]) for id, error in left_out_errors().items()]
    ranges = [Row([what, f"{spread.low:g} to {spread.high:g}", basis]) for what, spread, basis in _RANGES]
    return [
        Paragraph(constants),
        Table("Predicted over measured, less one", _SUMMARY, rows),
        _chart(steps),
        Table("Refitted without any of a trainer's runs", ["Trainer left out", "Worst error of its steps"], left_out),
        Table("Train's ranges", ["Estimate", "Times the middle", "Basis"], ranges, (0, 2)),
    ]


def _summary(what: str, checks: list[Check]) -> Row:
    return Row([what, str(len(checks)), _span(checks)])


def _span(checks: list[Check]) -> str:
    errors = sorted(check.error for check in checks)
    return " to ".join(dict.fromkeys((_signed(errors[0]), _signed(errors[-1]))))


def _signed(error: float) -> str:
    return "none" if error == 0 else f"{error:+z.1%}".replace("-", "−")


def _seconds(seconds: float) -> str:
    return duration(seconds, 3)


def _memory() -> list[Block]:
    shares, least = reserve_shares(capped=False), min(reserve_shares(capped=True))
    reserve = (
        "The small error is that of the allocated tensors. The memory figure in Train adds an assumed 10% for the "
        "allocator and 1 GiB for the CUDA context, and is less sure. With room to spare, PyTorch reserved "
        f"{percent(min(shares))} to {percent(max(shares))} more than it allocated in our runs, and the context took "
        f"{memory(context_bytes())}. Held to {percent(least)} more, a short run on mixed lengths still finished, but "
        "slower; the cap or the lengths may be the cause. Try a tight fit before you rely on it."
    )
    rows = [
        _summary("Peak of the allocated tensors", run_checks("peak_tensor_bytes")),
        _summary("Train's memory figure, against all that an uncapped run took", memory_figure_checks()),
        _summary("Cache; one sets the paper's mean length", run_checks("cache_bytes")),
        _summary("Parameters of published drafters", drafter_checks()),
    ]
    failures = out_of_memory_runs()
    foreseen = sum(not plan.fits for _, plan in failures)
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
        Row([Cell(run["name"], href=run["source"]), Cell("fits", tone="bad") if plan.fits else "does not fit"])
        for run, plan in out_of_memory_runs()
    ]
    reasons = [Row([Cell(run["name"], href=run["source"]), run["reason"]]) for run in unpredicted_runs()]
    note = (
        "Runs marked “ours” were measured for this project. Where a size sets a constant, part of the drafter's shape "
        "was worked back from its count, or the data's mean length from its cache."
    )
    return [
        Paragraph(note, quiet=True),
        _table("One optimizer step", run_checks("step_seconds"), _seconds),
        _table("One step on mixed lengths, with little memory to spare", capped_checks("step_seconds"), _seconds),
        _table("Tokens that one GPU captures in a second", run_checks("capture_tokens_per_second"), significant),
        _table("Peak of the allocated tensors", run_checks("peak_tensor_bytes"), memory),
        _table("Train's memory figure, against reserve and context", memory_figure_checks(), memory),
        Table("Runs that ran out of memory", ["Run", "Predicted"], failures, (0, 1)),
        _table("Parameters in published checkpoints", drafter_checks(), exact),
        _table("Caches", run_checks("cache_bytes"), lambda size: disk(size, 4)),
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
                Cell(check.name, href=check.source),
                write(check.measured),
                write(check.predicted),
                _signed(check.error),
                "yes" if check.sets_constant else "no",
            ]
        )
        for check in checks
    ]
    return Table(caption, ["Source", "Measured", "Predicted", "Error", "Sets a constant"], rows)


def _chart(steps: list[Check]) -> Chart:
    def points(fitted: bool) -> list[Point]:
        return [Point(check.measured, check.predicted, check.name) for check in steps if check.sets_constant == fitted]

    ends = (0.8 * min(check.measured for check in steps), 1.2 * max(check.measured for check in steps))
    series = [
        Series("Sets a constant", points(True), "rings"),
        Series("Held out", points(False), "dots"),
        Series("No error", [Point(end, end) for end in ends], "dashed"),
    ]
    axes = Axis("Measured step, seconds", log=True), Axis("Predicted step, seconds", log=True)
    return Chart("Training steps", *axes, [each for each in series if each.points])
