"""Writes the docs that follow from the code: the reference of inputs and results, and the accuracy tables."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from dspark_calc.datasets.summary import DataSetSummary
from dspark_calc.decision import Decision, Option
from dspark_calc.decision.setups import Setup
from dspark_calc.ledger import Ledger
from dspark_calc.payback import PaybackPlan
from dspark_calc.render.blocks import Row, Table, finish
from dspark_calc.render.markdown import block_markdown, report_markdown
from dspark_calc.scenario import Scenario
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.capacity import Fleet
from dspark_calc.serving.result import Timing
from dspark_calc.target import TargetSummary
from dspark_calc.training import TrainingPlan
from dspark_calc.trial.record import Run
from dspark_calc.trial.result import Trial
from dspark_calc.views.accuracy import headline_table
from dspark_calc.views.registry import report_of

ROOT = Path(__file__).parents[1]
RESULTS = {
    "decide": Decision,
    "decide, each of its options": Option,
    "decide, each of its setups": Setup,
    "target": TargetSummary,
    "train": TrainingPlan,
    "drafter and ledger": Ledger,
    "serve": ServingPlan,
    "serve, in plain and speculative": Timing,
    "serve, in capacity": Fleet,
    "payback": PaybackPlan,
    "data": DataSetSummary,
    "trial": Trial,
    "trial, each of its runs": Run,
}
OPENING = "# Inputs and JSON keys\n\n`python -m tools.reference` writes this page from the code.\n"
ACCURACY_OPENING = """# Accuracy

`python -m tools.reference` writes this page from the Accuracy view, which also lists every run with its source
(`dspark-calc accuracy --show all`). The methods are in [timing.md](timing.md), [acceptance.md](acceptance.md) and
[training.md](training.md).
"""
KEYS = """## JSON keys

A key's name ends in its unit. `null` is an unknown figure, such as a cost without a price. A `Breakdown` has a `unit`,
a `total`, its `terms` (`id`, `name`, `value`, `formula`) and the `symbols` that they use. A `Range` has `low`, `middle`
and `high`. A `Notice` has a `code`, a `level`, a `message` and the `changes` that answer it.
"""


def reference_markdown() -> str:
    inputs = finish(report_markdown("Inputs", report_of("inputs", Scenario()), lambda name: True))
    tables = {name: Table("", ["Key", "Type", "Note"], list(_rows(kind)), (0, 1, 2)) for name, kind in RESULTS.items()}
    keys = [f"### dspark-calc {name}\n\n{block_markdown(table)}\n" for name, table in tables.items()]
    return "\n".join([OPENING, inputs, KEYS, *keys])


def accuracy_markdown() -> str:
    """The Accuracy view without its folds, which list every run."""
    view = finish(report_markdown("Accuracy", report_of("accuracy", Scenario()), lambda name: False))
    return ACCURACY_OPENING + re.sub("^#", "", view.partition("\n")[2], flags=re.M)


def pages() -> dict[Path, str]:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    table = block_markdown(headline_table())
    return {
        ROOT / "docs/inputs.md": reference_markdown(),
        ROOT / "docs/accuracy.md": accuracy_markdown(),
        ROOT / "README.md": re.sub(r"^\| Figure \| Error .*\n(\|.*\n)+", lambda _: f"{table}\n", readme, flags=re.M),
    }


def _rows(result: type) -> Iterator[Row]:
    """Each field that --json prints, with the string under it in the source."""
    shown = {field.name for field in dataclasses.fields(result) if field.metadata.get("json", True)}
    for owner in filter(dataclasses.is_dataclass, reversed(result.__mro__)):
        [definition] = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for node, following in pairwise([*definition.body, None]):
            if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) in shown:
                note = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
                yield Row([ast.unparse(node.target), ast.unparse(node.annotation), note])


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
