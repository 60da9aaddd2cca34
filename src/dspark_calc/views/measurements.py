"""The list of the user's measurements, which Decide and Serve share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from dspark_calc.core.errors import InputError
from dspark_calc.render import formats
from dspark_calc.render.blocks import (
    Action,
    Axis,
    Block,
    Cell,
    Chart,
    Paragraph,
    Pieces,
    Point,
    Row,
    Section,
    Series,
    Table,
    Tone,
)
from dspark_calc.scenario import Scenario
from dspark_calc.scenario import measurements as listed
from dspark_calc.scenario.fields import typed_text
from dspark_calc.scenario.measured import MEASUREMENTS, changed_since, parts_changed
from dspark_calc.scenario.measurements import ACTION, BASELINE, Measurement
from dspark_calc.serving.deployment import Timing
from dspark_calc.serving.evidence import Taken, evidence_of
from dspark_calc.serving.measured import Standing, measured_drafters, option_ids, standings
from dspark_calc.serving.plan import service_of
from dspark_calc.serving.service import estimated_service
from dspark_calc.views import serving_words as words

_NAMES = {
    **dict.fromkeys(("plain", BASELINE), "No drafter"),
    **dict.fromkeys(("train", "planned"), "The planned drafter"),
    "auto": "The planned or bundled drafter",
    "own": "Your trained drafter",
    "ngram": "n-gram lookup",
    "mtp": "Built-in MTP",
    "bundled": "The bundled drafter",
    "ledger": "Your checkpoint",
}
_SOURCES = {"typed": "typed", "log": "from engine output", "trial": "from a trial"}
_STANDINGS: dict[Standing, str] = {
    "here": "In full",
    "other_load": "Carried to this load",
    "other_traffic": "In part: other prompts or sampling",
    "other_hardware": "No: other hardware, weights or engine",
    "other_model": "No: another model",
    "replaced": "No: a newer run replaces it",
    "unusable": "No: its drafter, k and length do not go together",
}
_OF_TRAINING = {
    "training.pilot_length": "accepted length {:g}",
    "training.measured_step_seconds": "{:g} s a step",
    "training.log": "its step time",
}
_NOTE = "A measured option is ranked by its measurement, and moves the estimates of the others. All are in the link."
_NOTHING = "Nothing usable"
_MOST_CURVES = 5


def section(scenario: Scenario) -> Section | None:
    rows = [*_serving_rows(scenario), *_training_rows(scenario)]
    if not rows:
        return None
    table = Table("", ["Run", "Result", "Counts here"], rows, text_columns=(0, 1, 2))
    return Section(
        "measurements", "Your measurements", [table, Paragraph(_NOTE, quiet=True)], partial(_chart, scenario)
    )


def _serving_rows(scenario: Scenario) -> Iterator[Row]:
    if not listed.measurements_of(scenario):
        return
    ids = {taken.measurement.key: id for id, taken in option_ids(evidence_of(scenario))}
    found = standings(estimated_service(scenario.changed({listed.DRAFTER: BASELINE})))
    for measurement, taken, standing in sorted(found, key=lambda each: (each[2] == "other_traffic", _place(each[0]))):
        drafted = taken.service.draft_tokens if taken else measurement.draft_tokens
        name = _name(ids.get(measurement.key, measurement.drafter)) + (f", k = {drafted}" if drafted else "")
        counts = "Only its accepted length" if standing == "other_hardware" and measurement.has_length else ""
        result, *more = _results(measurement)
        counts = "No" if result == _NOTHING else counts
        cells: list[Cell | str] = [
            Cell(name, detail=_setup(scenario, measurement, taken, standing)),
            Cell(result, detail="; ".join([*more, _SOURCES[measurement.source]]), tone=_tone(measurement)),
            counts or _STANDINGS[standing],
        ]
        remove = Action("Remove", {ACTION: f"remove:{measurement.id}"})
        if taken and (focus := next(iter(measurement.entries), "")):
            yield Row(cells, Action("Edit", {ACTION: f"edit:{measurement.id}"}, "serve", focus), second_action=remove)
        else:
            yield Row(cells, remove)


def _place(measurement: Measurement) -> tuple[bool, str, int, int, str]:
    """A row stays where it is while it is edited."""
    drafter = measurement.drafter
    return drafter != BASELINE, drafter, measurement.draft_tokens or 0, measurement.users, measurement.id


def _name(id: str) -> str:
    return f"{_NAMES['own']} {id[4:]}" if id.startswith("own_") and id[4:].isdecimal() else _NAMES.get(id, id)


def _tone(measurement: Measurement) -> Tone:
    return "bad" if measurement.failure else "neutral"


def _setup(scenario: Scenario, measurement: Measurement, taken: Taken | None, standing: Standing) -> str:
    load = f"{formats.plural(measurement.users, 'user')}, {measurement.prompt_tokens:,} + {measurement.answer_tokens:,}"
    if standing == "other_model":
        return f"{load} tokens, with {measurement.model.rpartition(' ')[0] or 'an unnamed model'}"
    if taken and standing == "other_hardware":
        return f"{load} tokens, in {taken.service.engine.name} on {words.hardware(taken.service.deployment.cluster)}"
    if taken and standing == "other_traffic":
        then = taken.service.scenario
        changed = (path for path in listed.TRAFFIC if then.value(path) != scenario.value(path))
        differences = [f"{path.removeprefix('serving.')} {typed_text(then.value(path))}" for path in changed]
        return ", ".join([f"{load} tokens", *differences, *["earlier prompts"] * bool(taken.service.former_prompt_set)])
    return f"{load} tokens"


def _results(measurement: Measurement) -> list[str]:
    speedup, speed, share = measurement.speedup, measurement.tokens_per_second_per_user, measurement.kept_share
    first_token, prefill = measurement.first_token_seconds, measurement.prompt_tokens_per_second
    found = [
        measurement.failure and f"Failed: {measurement.failure}",
        speed and f"{formats.significant(speed, 4)} tokens/s",
        speedup and f"{words.times(speedup[1], 2)} for a whole answer",
        measurement.accepted_length and f"accepted length {formats.significant(measurement.accepted_length)}",
        share is not None and not measurement.accepted_length and f"acceptance rate {formats.percent(share)}",
        first_token and f"TTFT {formats.duration(first_token)}",
        prefill and f"prefill {formats.significant(prefill)} tokens/s",
    ]
    return [text for text in found if isinstance(text, str) and text] or [_NOTHING]


def _training_rows(scenario: Scenario) -> Iterator[Row]:
    for path, result in _OF_TRAINING.items():
        if not (value := scenario.value(path)):
            continue
        measured = MEASUREMENTS[path]
        counts = (
            f"Entered before the {parts_changed(scenario, [path])} changed" if changed_since(scenario, path) else ""
        )
        yield Row(
            [measured.name.capitalize(), result.format(value), counts or "In Train"],
            Action("Edit", {}, view="train", focus=path),
            second_action=Action("Remove", dict.fromkeys((path, *measured.companions))),
        )


def _chart(scenario: Scenario) -> Pieces[Sequence[Block]]:
    """Each measured drafter's speed at this load: the line is calibrated, and passes through the measured points."""
    series: list[Series] = []
    plain, is_tpot = None, any(each.is_tpot for each in listed.measurements_of(scenario))

    def speed_of(timing: Timing) -> float:
        return 1 / timing.tpot_seconds if is_tpot else timing.tokens_per_second_per_user

    for id, changes in measured_drafters(scenario).items():
        yield
        try:
            service = service_of(scenario.changed(changes))
        except InputError:
            continue
        own = [each.case.draft_tokens for each in service.timed if each.case.is_of(service.case)]
        if not own or len(series) >= _MOST_CURVES:
            continue
        points, users = [], service.inputs.users
        for drafted in range(1, max(min(service.drafter.block_size, 2 * max(own) + 2), *own) + 1):
            outcome = service.outcome(users, drafted)
            speed = speed_of(outcome.timing)
            is_measured = outcome.basis == "measured"
            label = f"{words.speed(speed, measured=is_measured)}{'' if is_measured else ', calibrated'}"
            points.append(Point(drafted, speed, label, labelled=is_measured))
        series.append(Series(_name(id), points))
        plain = speed_of(service.plain_timing(users))
    if not series:
        return []
    dots = Series("Measured", [point for each in series for point in each.points if point.labelled], "dots")
    lines = [Series(each.name, [replace(point, labelled=False) for point in each.points]) for each in series]
    y = Axis("Tokens/s for each user", rule=plain, rule_label="no drafter")
    return [Chart("Speed against k, at this load", Axis("Draft tokens (k)"), y, [*lines, *[dots] * bool(dots.points)])]
