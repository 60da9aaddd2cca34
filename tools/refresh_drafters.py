"""Searches Hugging Face for drafters of the presets, and brings catalog/drafter_listings.json up to date.

    python -m tools.refresh_drafters [PRESET_ID ...]

It adds a row for each new drafter whose config fits its target, and fills in what a known row lacks. It never reads a
length, nor overwrites a fact. Read the difference before you commit it: equal shapes prove nothing about lineage.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.hubs.clients import search_drafters
from dspark_calc.ledger.added import totals_by_config
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import target_of

CATALOG = Path(__file__).parents[1] / "src/dspark_calc/catalog/drafter_listings.json"
_FACTS = ("variant", "layers", "block_size", "captured_layer_ids", "window_tokens", "context_limit_tokens")


def refresh(catalog: dict[str, Any], preset: str, configs: dict[str, bytes]) -> Iterator[str]:
    """Changes the catalog, and says what it changed."""
    target = target_of(TargetInputs(name=preset, config=PRESETS[preset]))
    rows = {row["id"]: row for row in catalog["drafters"]}
    for id, config in configs.items():
        if not (totals := totals_by_config(id, config, target)):
            continue
        if id not in rows:
            source = f"s{len(catalog['sources']) + 1}"
            catalog["sources"][source] = f"https://huggingface.co/{id}"
            catalog["targets"].setdefault(preset, [target.family, target.layers, target.hidden_size, target.vocab_size])
            rows[id] = {"id": id, "method": totals["method_id"], "target_id": preset, "source": source}
            catalog["drafters"].append(rows[id])
            yield f"{id}: new, for {preset}"
        for name, value in {"format": totals["layout"], **{name: totals[name] for name in _FACTS}}.items():
            if value and rows[id].setdefault(name, value) != value:
                yield f"{id}: its config has {name} {value}, and the catalog {rows[id][name]}. Was it retrained?"


def written(catalog: dict[str, Any]) -> str:
    """One row to a line."""
    parts = ['"drafters": [\n' + ",\n".join(f" {json.dumps(row)}" for row in catalog["drafters"]) + "\n]"]
    for name in ("targets", "sources"):
        rows = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in catalog[name].items())
        parts.append(f'"{name}": {{\n{rows}\n}}')
    return "{\n" + ",\n".join(parts) + "\n}\n"


if __name__ == "__main__":
    stored = json.loads(CATALOG.read_bytes())
    for model in sys.argv[1:] or PRESETS:
        for change in refresh(stored, model, search_drafters(model)):
            print(change)
    CATALOG.write_text(written(stored), encoding="utf-8")
