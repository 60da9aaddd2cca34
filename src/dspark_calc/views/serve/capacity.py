"""What a replica can take and what that costs, and the curve of throughput against speed per user."""

from collections.abc import Sequence
from functools import partial

from dspark_calc.render import formats
from dspark_calc.render.blocks import Axis, Block, Cell, Chart, Paragraph, Pieces, Point, Row, Section, Series, Table
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.capacity import Fleet, room_in
from dspark_calc.serving.cluster import device_usd_per_hour
from dspark_calc.serving.service import is_at_desk
from dspark_calc.serving.sweeps import load_changes, loads
from dspark_calc.views import serving_words as words

_LIMITS = {"speed": "by the speed floor", "memory": "by KV memory", "engine": "the engine's limit", "load": "your load"}
_SPEEDS = ("Tokens/s each", "Tokens/s in all")
_PRICE = "Per M output tokens"


def section(plan: ServingPlan) -> Section | None:
    if not plan.plain_memory.max_users:
        return None
    scenario, inputs, capacity = plan.service.scenario, plan.service.inputs, plan.capacity
    is_priced = words.shows_prices(scenario)
    fleets = {"No drafter": capacity.plain}
    if plan.baseline:
        fleets[words.baseline_label(plan)] = capacity.baseline
    if plan.speculation:
        fleets[words.drafter_label(plan)] = capacity.speculative
    columns = ["Decoding", "Users per replica", *_SPEEDS, *[_PRICE] * is_priced]
    columns += ["Replicas", *["A month"] * is_priced] if inputs.requests_per_day else []
    if floor := inputs.min_tokens_per_second:
        note = f"Each replica is as full as {formats.typed(floor, 'tokens/s')} for every user and its memory allow."
    else:
        note = "Enter the lowest speed per user, and each replica is filled up to it."
    if any(fleet and fleet.users > 1 for fleet in fleets.values()):
        note += " Unless you typed it, a user's speed here is 1 / TPOT, a little below the decode speed."
    if inputs.requests_per_day:
        note += " Requests are taken to come evenly, so add replicas for your peak."
    else:
        note += " Enter the requests a day for the number of replicas."
    if is_priced:
        rate = formats.money(device_usd_per_hour(inputs) or 0, digits=3)
        note += f" Prices are at {rate} an hour for each device, with the devices always that busy."
    table = Table("", columns, [_row(name, fleet, is_priced) for name, fleet in fleets.items()])
    title, folded = "Capacity and cost" if is_priced else "Capacity", is_at_desk(scenario) and not floor
    return Section("capacity", title, [table, Paragraph(note, quiet=True)], partial(_chart, plan), folded)


def _row(name: str, fleet: Fleet | None, is_priced: bool) -> Row:
    if fleet is None:
        return Row([name, "Not even one user fits, or gets the lowest speed."], unavailable=True)
    cells: list[Cell | str] = [
        name,
        Cell(formats.exact(fleet.users), detail=_LIMITS[fleet.limit]),
        words.speed(fleet.tokens_per_second_per_user),
        words.speed(fleet.tokens_per_second),
        *[words.price(fleet.usd_per_million_tokens)] * is_priced,
    ]
    if fleet.replicas:
        cells += [formats.exact(fleet.replicas), *[words.price(fleet.usd_per_month)] * is_priced]
    return Row(cells)


def _chart(plan: ServingPlan) -> Pieces[Sequence[Block]]:
    service, is_priced = plan.service, words.shows_prices(plan.service.scenario)
    curves = {"No drafter": (0, plan.plain_memory, plan.capacity.plain)}
    if plan.speculation and plan.memory.max_users:
        curves[words.drafter_label(plan)] = service.draft_tokens, plan.memory, plan.fleet
    series: list[Series] = []
    rows = []
    for name, (drafted, memory, fleet) in curves.items():
        points = []
        for users in loads(plan, room_in(memory)):
            timing, is_fleets = service.timing(users, drafted), fleet is not None and users == fleet.users
            each, total = service.user_speed(users, drafted), timing.tokens_per_second
            points.append(
                Point(each, total, formats.plural(users, "user"), is_fleets, changes=load_changes(service, users))
            )
            cost = [words.price(timing.usd_per_million_tokens)] * is_priced
            rows.append(Row([name, formats.exact(users), *map(words.speed, (each, total)), *cost], current=is_fleets))
        series.append(Series(name, points[::-1], "line" if series else "dashed"))
        yield
    x = Axis("Tokens/s for each user", rule=service.inputs.min_tokens_per_second, rule_label="your floor")
    table = Table("", ["Decoding", "Users", *_SPEEDS, *[_PRICE] * is_priced], rows)
    return [
        Chart("Throughput against speed per user", x, Axis("Tokens/s in all"), series),
        Section("capacity-table", "The numbers", [table], folded=True),
    ]
