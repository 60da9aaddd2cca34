"""The scenarios of the Examples menu, each as changes to the default."""

from typing import NamedTuple

from dspark_calc.catalog.datasets import DATASETS
from dspark_calc.core.results import Changes
from dspark_calc.drafter import preset_changes
from dspark_calc.views import drafter, payback, serve
from dspark_calc.views.decide import examples as decide


class Example(NamedTuple):
    view: str
    changes: Changes


_MINICPM_ON_ONE_CARD = {
    **preset_changes("openbmb/MiniCPM5-2B"),
    **DATASETS["openbmb"].changes,
    "training.device": "rtx_5090",
    "training.count": 1,
    "training.ownership": "owned",
    "training.usd_per_kwh": 0.15,
    # Its cache would take 29 TB, so the target runs beside the drafter instead.
    "training.capture": "online",
    "training.capture_gpus": 0,
}
_TRAINING: dict[str, Changes] = {
    "The paper's plan: Qwen3-4B on eight H100s": {},
    "MiniCPM5-2B on your own RTX 5090": {**_MINICPM_ON_ONE_CARD, "training.trainer": "speculators"},
    "MiniCPM5-2B on your own RTX 5090, by the rule of thumb": {
        **_MINICPM_ON_ONE_CARD,
        "training.trainer": "rule_of_thumb",
    },
    "Qwen3-8B on your own four RTX 4090s and 8 TB": {
        **preset_changes("Qwen/Qwen3-8B"),
        "training.device": "rtx_4090",
        "training.count": 4,
        "training.storage": "nvme_gen4",
        "training.disk_tb": 8,
        "training.ownership": "owned",
        "training.usd_per_kwh": 0.15,
    },
    "Qwen3.6-35B-A3B within three days": {
        **preset_changes("Qwen/Qwen3.6-35B-A3B"),
        "training.trainer": "specforge",
        "training.deadline_days": 3,
    },
}
_BY_VIEW = {
    "decide": decide.EXAMPLES,
    "train": _TRAINING,
    "drafter": drafter.EXAMPLES,
    "serve": serve.EXAMPLES,
    "payback": payback.EXAMPLES,
}
EXAMPLES = {name: Example(view, changes) for view, named in _BY_VIEW.items() for name, changes in named.items()}
