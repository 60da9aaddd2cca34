import pytest

from dspark_calc.core.quantity import floor, given, largest
from dspark_calc.core.results import Breakdown
from dspark_calc.render.formulas import in_numbers, in_symbols, legend_of

A, B, C = given("A", 12, "apples"), given("B", 4, "boxes"), given("C", 2, "crates")


@pytest.mark.parametrize(
    ("quantity", "formula", "value"),
    [
        (16 * A + 4 * B, "16 × A + 4 × B", 208),
        (A * (B + C), "A × (B + C)", 72),
        (A - (B - C), "A − (B − C)", 10),
        (A / (B * C), "A / (B × C)", 1.5),
        ((1 - C / B) ** C, "(1 − C / B) ^ C", 0.25),
        (largest(floor(A / 5), 1), "max(floor(A / 5), 1)", 2),
        (sum([A, B]), "A + B", 16),
    ],
)
def test_a_quantity_knows_its_value_and_its_formula(quantity, formula, value):
    assert (in_symbols(quantity), quantity.value) == (formula, value)


def test_a_named_step_moves_its_formula_to_the_legend():
    breakdown = Breakdown("count", {"fruit": 1000 * (A * B).named("N", "all apples"), "spare": 2})
    assert breakdown.total == 48_002
    assert in_numbers(breakdown.terms["fruit"]) == "1,000 × 48"
    assert [symbol.symbol for symbol in legend_of(breakdown)] == ["A", "B", "N"]
