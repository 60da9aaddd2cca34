"""The Drafter view's entries in the Examples menu."""

from dspark_calc.core.results import Changes
from dspark_calc.drafter import preset_changes

EXAMPLES: dict[str, Changes] = {
    "DeepSeek-V4-Pro's drafter in both packings: is it 82B?": {
        **preset_changes("deepseek-ai/DeepSeek-V4-Pro-DSpark"),
        "ledger.source": "bundled",
        "ledger.packing": "nvfp4",
        "ledger.compare_with": "mxfp4",
        "ledger.claimed": "82B",
    },
    "Nemotron-3.5-Lightning's drafter: 967M or 615M?": {
        **preset_changes("nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4"),
        "ledger.source": "published",
        "ledger.claimed": "615M",
    },
}
