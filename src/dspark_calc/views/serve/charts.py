"""Speedup against users, draft length and acceptance."""

from collections.abc import Callable, Sequence
from functools import partial

from dspark_calc.core.results import Range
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
)
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.acceptance import kept_share_of
from dspark_calc.serving.capacity import fleet_of
from dspark_calc.serving.ranges import measured_range, predicted_range
from dspark_calc.serving.sweeps import (
    draft_changes,
    fastest_draft_tokens,
    first_loss,
    load_changes,
    loads,
    most_draft_tokens,
    with_adaptive_verification,
)
from dspark_calc.views import serving_words as words

_ACCEPTANCE_STEPS = 10
Drawing = Callable[[ServingPlan], Pieces[Sequence[Block]]]


def users(plan: ServingPlan, *, folded: bool) -> Section | None:
    return _section(plan, "users", "With more or fewer users", _users, folded=folded)


def draft_length(plan: ServingPlan) -> Section | None:
    return _section(plan, "draft-length", "Other draft lengths", _draft_length)


def acceptance(plan: ServingPlan) -> Section | None:
    return _section(plan, "acceptance", "With higher or lower acceptance", _acceptance)


def _section(plan: ServingPlan, id: str, title: str, draw: Drawing, *, folded: bool = True) -> Section | None:
    if not (plan.fits and plan.speculation):
        return None
    return Section(id, title, later=partial(draw, plan), folded=folded)


def _users(plan: ServingPlan) -> Pieces[Sequence[Block]]:
    service, inputs, drafted = plan.service, plan.service.inputs, plan.acceptance.draft_tokens
    adaptive = with_adaptive_verification(plan)
    own, best, trimmed, rows = [], [], [], []
    for users in loads(plan, plan.memory.max_users):
        outcome, best_k = service.outcome(users, drafted), fastest_draft_tokens(plan, users)
        gain, best_gain = outcome.answer_speedup, service.outcome(users, best_k).answer_speedup.middle
        own.append(Point(users, gain.middle, f"k = {drafted}", y_low=gain.low, y_high=gain.high))
        best.append(Point(users, best_gain, f"k = {best_k}"))
        if adaptive:
            trimmed.append(Point(users, adaptive.outcome(users, drafted).answer_speedup.middle))
        speedups = map(words.speedup_cell, (gain.middle, outcome.speedup.middle))
        cells: list[Cell | str] = [formats.exact(users), *speedups, str(best_k), words.speedup_cell(best_gain)]
        current = users == inputs.users
        rows.append(Row(cells, None if current else Action("Use", load_changes(service, users)), current))
        yield
    loss = first_loss(plan)
    series = [
        Series(f"k = {drafted}", own),
        Series("Best k", best, "dashed"),
        Series("Adaptive verification", trimmed, "dashed"),
        Series("Your load", [Point(inputs.users, plan.answer_speedup or 0, "your load", labelled=True)], "dots"),
    ]
    x = Axis("Users", log=True, rule=loss, rule_label="turns into a loss" if loss else "")
    y = Axis("Whole-answer speedup", rule=1, rule_label="no drafter")
    table = Table("", ["Users", "Whole answer", "Decode", "Best k", "Whole answer at it"], rows, text_columns=())
    return [
        Paragraph(_loss_text(plan, own, loss)),
        Chart("Speedup against users", x, y, [each for each in series if each.points]),
        Section("users-table", "The numbers", [table], folded=True),
    ]


def _loss_text(plan: ServingPlan, points: Sequence[Point], loss: int | None) -> str:
    opening, most = f"At k = {plan.acceptance.draft_tokens} the drafter", points[-1].x
    if loss is None:
        limit = ", the most that fit" if most == plan.memory.max_users else ""
        return f"{opening} stays a gain up to {formats.plural(most, 'user')}{limit}."
    turns = (
        "is a loss for one user" if loss == 1 else f"turns into a loss at about {formats.significant(loss, 2)} users"
    )
    if again := next((each for each in points if each.x > loss and each.y > 1), None):
        cause = ", where plain decoding reads most experts too" if plan.deployment.target.expert_params else ""
        return f"{opening} {turns}. It gains at {again.x:,} users{cause}."
    return f"{opening} {turns}."


def _draft_length(plan: ServingPlan) -> Pieces[Sequence[Block]]:
    service, rows = plan.service, []
    has_floor = service.inputs.min_tokens_per_second is not None
    for drafted in range(1, most_draft_tokens(plan) + 1):
        outcome, current = service.outcome(service.inputs.users, drafted), drafted == service.draft_tokens
        cells: list[Cell | str] = [
            Cell(str(drafted), detail="measured" if outcome.basis == "measured" else ""),
            f"{plan.acceptance.length_at(drafted):.2f}",
            *map(words.speedup_cell, (outcome.answer_speedup.middle, outcome.speedup.middle)),
        ]
        if has_floor:
            fleet = fleet_of(service, drafted)
            cells.append(formats.exact(fleet.users if fleet else 0))
        rows.append(Row(cells, None if current else Action("Use", draft_changes(service, drafted)), current))
        yield
    note = "A shorter draft yields less, and costs less to verify. Lengths include the bonus token."
    columns = ["Draft tokens (k)", "Accepted length", "Whole answer", "Decode", *["Users at your floor"] * has_floor]
    return [Table("", columns, rows, text_columns=()), Paragraph(note, quiet=True)]


def _acceptance(plan: ServingPlan) -> Pieces[Sequence[Block]]:
    yield
    drafted, even = plan.verified_tokens or 1, plan.break_even_length or 1
    own = plan.acceptance.length_at(drafted)

    def speedup_at(length: float) -> Range:
        if plan.measurement:
            return measured_range(length / even)
        return predicted_range(length / even, Range(length, length, length), plan.deployment.cluster)

    lengths = sorted({own, *(1 + drafted * step / _ACCEPTANCE_STEPS for step in range(_ACCEPTANCE_STEPS + 1))})
    ranges = {length: speedup_at(length) for length in lengths}
    line = [Point(length, each.middle, y_low=each.low, y_high=each.high) for length, each in ranges.items()]
    whose = "yours" if plan.acceptance.is_measured else "the estimate"
    series = [Series(f"k = {drafted}", line), Series("Now", [Point(own, own / even, whose, labelled=True)], "dots")]
    if baseline := plan.baseline:
        flat = [Point(length, baseline.speedup) for length in (1, drafted + 1)]
        series.append(Series(words.baseline_label(plan), flat, "dashed"))
    rows = [
        Row(
            [
                f"{length:.2f}",
                formats.percent(kept_share_of(length, drafted)),
                words.speedup_cell(each.middle),
                words.times_range(each.low, each.high),
            ],
            current=length == own,
        )
        for length, each in ranges.items()
    ]
    x = Axis("Accepted length", rule=even if even <= drafted + 1 else None, rule_label="break-even")
    table = Table("", ["Accepted length", "Acceptance rate", "Decode speedup", "Range"], rows, text_columns=())
    return [
        Paragraph(_needs_text(plan, drafted, even)),
        Chart("Speedup against acceptance", x, Axis("Decode speedup", rule=1, rule_label="no drafter"), series),
        Section("acceptance-table", "The numbers", [table], folded=True),
    ]


def _needs_text(plan: ServingPlan, drafted: int, even: float) -> str:
    def needs(goal: str, length: float) -> str:
        if length > drafted + 1:
            return f"No acceptance is enough to {goal} at k = {drafted}."
        rate = formats.percent(max(kept_share_of(length, drafted), 0))
        return f"To {goal} takes a length of {length:.2f} with the bonus token, or an acceptance rate of {rate}."

    text = needs("break even", even)
    return (
        f"{text} {needs(f'match {words.baseline_name(plan)}', even * plan.baseline.speedup)}" if plan.baseline else text
    )
