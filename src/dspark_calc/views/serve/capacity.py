"""What a replica can take and what that costs, and the curve of throughput against speed per user."""

from collections.abc import Callable, Sequence
from functools import partial

from dspark_calc.render import formats
from dspark_calc.render.blocks import Axis, Block, Cell, Chart, Paragraph, Pieces, Point, Row, Section, Series, Table
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.capacity import Fleet
from dspark_calc.serving.result import Timing
from dspark_calc.serving.sweeps import load_changes, loads
from dspark_calc.views import serving_words as words

_LIMITS = {"speed": "by the speed floor", "memory": "by KV memory", "load": "your load"}


def section(plan: ServingPlan) -> Section | None:
    if not plan.plain_memory.max_users:
        return None
    inputs, capacity = plan.deployment.inputs, plan.capacity
    fleets = {"No drafter": capacity.plain}
    if plan.baseline:
        fleets[words.baseline_label(plan)] = capacity.baseline
    if plan.speculation:
        fleets["With the drafter"] = capacity.speculative
    columns = ["Decoding", "Users per replica", "Tokens/s each", "Tokens/s in all", "Per M tokens"]
    columns += ["Replicas", "A month"] if inputs.requests_per_day else []
    if floor := inputs.min_tokens_per_second:
        note = f"Each replica is as full as {formats.typed(floor, 'tokens/s')} for every user and its memory allow."
    else:
        note = "Enter the lowest speed per user, and each replica is filled up to it."
    if inputs.requests_per_day:
        note += " Requests are taken to come evenly, so add replicas for your peak."
    else:
        note += " Enter the requests a day for the replicas and the monthly cost."
    table = Table("", columns, [_row(name, fleet) for name, fleet in fleets.items()])
    blocks: list[Block] = [
        table,
        Paragraph(f"{note} Costs are of output tokens, with the devices always that busy.", quiet=True),
    ]
    return Section("capacity", "Capacity and cost", blocks, partial(_chart, plan))


def _row(name: str, fleet: Fleet | None) -> Row:
    if fleet is None:
        return Row([name, "Not even one user fits, or gets the lowest speed."], unavailable=True)
    cells: list[Cell | str] = [
        name,
        Cell(formats.exact(fleet.users), detail=_LIMITS[fleet.limit]),
        words.speed(fleet.tokens_per_second_per_user),
        words.speed(fleet.tokens_per_second),
        words.price(fleet.usd_per_million_tokens),
    ]
    return Row(cells + ([formats.exact(fleet.replicas), words.price(fleet.usd_per_month)] if fleet.replicas else []))


def _chart(plan: ServingPlan) -> Pieces[Sequence[Block]]:
    inputs, speculation = plan.deployment.inputs, plan.speculation
    curves: dict[str, tuple[int, Callable[[int], Timing]]] = {
        "No drafter": (plan.plain_memory.max_users, plan.deployment.plain_timing)
    }
    if speculation and plan.memory.max_users:
        curves["With the drafter"] = plan.memory.max_users, partial(speculation.timing_at, plan.acceptance.draft_tokens)
    series: list[Series] = []
    rows = []
    for name, (most, timing_at) in curves.items():
        points = []
        for users in loads(plan, most):
            timing, label = timing_at(users), formats.plural(users, "user")
            each, total = 1 / timing.tpot_seconds, timing.tokens_per_second
            points.append(Point(each, total, label, users == inputs.users, changes=load_changes(inputs, users)))
            cost = words.price(timing.usd_per_million_tokens)
            rows.append(Row([name, formats.exact(users), words.speed(each), words.speed(total), cost]))
        series.append(Series(name, points[::-1], "line" if series else "dashed"))
        yield
    x = Axis("Tokens/s for each user", rule=inputs.min_tokens_per_second, rule_label="your floor")
    table = Table("", ["Decoding", "Users", "Tokens/s each", "Tokens/s in all", "Per M tokens"], rows)
    return [
        Chart("Throughput against speed per user", x, Axis("Tokens/s in all"), series),
        Section("capacity-table", "The numbers", [table], folded=True),
    ]
