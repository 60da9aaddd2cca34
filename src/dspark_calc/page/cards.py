"""The form's cards. Each input has one control, which the page moves to its slot among the open view's cards."""

from typing import NamedTuple

from dspark_calc.render.blocks import Card
from dspark_calc.scenario import INPUTS
from dspark_calc.views.registry import VIEWS

# The templates with controls of their own that stand before and after an input.
_BEFORE = {"target.relation": ["target.html"], "data.samples": ["set_presets.html", "data.html"]}
_AFTER = {"ledger.claimed": ["checkpoint.html"], "serving.draft_tokens": ["add_drafter.html"]}


class PlacedCard(NamedTuple):
    card: Card
    views: list[str]
    own: bool
    """Listed by one view, rather than following from the inputs' groups."""


def form_cards() -> list[PlacedCard]:
    groups: dict[str, list[str]] = {}
    for path, spec in INPUTS.items():
        if spec.group:
            groups.setdefault(spec.group, []).append(path)
    # The Drafter view first asks whose ledger to show.
    in_order = sorted(groups.items(), key=lambda group: _section(group[1]) not in ("target", "ledger"))
    by_group = [
        PlacedCard(_card(title, paths), [id for id, view in VIEWS.items() if _section(paths) in view.sections], False)
        for title, paths in in_order
    ]
    return by_group + [PlacedCard(card, [id], True) for id, view in VIEWS.items() for card in view.cards]


def first_slots(cards: list[PlacedCard], view: str) -> dict[str, PlacedCard]:
    """The card that holds each item when the page opens on this view."""
    candidates = [placed for placed in cards if not placed.own or view in placed.views]
    return {item: placed for placed in candidates for item in (*placed.card.common, *placed.card.rare)}


def _section(paths: list[str]) -> str:
    return paths[0].partition(".")[0]


def _card(title: str, paths: list[str]) -> Card:
    common = [
        item
        for path in paths
        if not INPUTS[path].rare
        for item in (*_BEFORE.get(path, ()), path, *_AFTER.get(path, ()))
    ]
    rare = [path for path in paths if INPUTS[path].rare]
    if not common:
        return Card(title, rare, folded=True)
    return Card(title, common, rare, folded=any(INPUTS[path].folded for path in paths))
