"""Refits the accepted length to the catalog's runs and reports, and writes catalog/acceptance.json.

The levels rest on the constants in that file, so run it twice after the runs have changed.
"""

import json
from pathlib import Path

from dspark_calc.accuracy.acceptance_fit import with_range
from dspark_calc.accuracy.acceptance_reports import fit_evidence

CATALOG = Path(__file__).parents[1] / "src/dspark_calc/catalog/acceptance.json"


def fitted() -> dict[str, float]:
    return {name: round(value, 3) for name, value in with_range()._asdict().items()}


if __name__ == "__main__":
    evidence = fit_evidence()
    stored = {
        "fitted": fitted(),
        "doubts": evidence.doubts,
        "measured_by_others": sorted(evidence.measured_by_others),
        "levels": evidence.levels,
    }
    CATALOG.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
    print(stored["fitted"], stored["doubts"])
