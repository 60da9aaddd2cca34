"""Decide's entries in the Examples menu."""

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.results import Changes
from dspark_calc.drafter import preset_changes

_Q4_IN_LLAMA_CPP = {"target.relation": "quantized", "serving.engine": "llama_cpp", "serving.weight_format": "gguf"}
EXAMPLES: dict[str, Changes] = {
    "A fine-tuned Qwen3-32B behind a coding agent": {
        **preset_changes("Qwen/Qwen3-32B"),
        "target.relation": "fine_tune",
        "serving.count": 2,
        "serving.engine": "vllm",
        "serving.weight_format": "fp8",
        "serving.kv_bits": 8,
        "serving.workload": "agent",
        "serving.users": 30,
        "serving.prompt_tokens": 16_000,
        "serving.answer_tokens": 600,
        "serving.cached_prompt_share": 0.9,
        "serving.requests_per_day": 1_100_000,
        "decide.samples_available": 40_000,
        "decide.own_answers": True,
        "training.budget_usd": 3000,
    },
    "A 4-bit Qwen3-8B on one RTX 4090": {
        **preset_changes("Qwen/Qwen3-8B"),
        **_Q4_IN_LLAMA_CPP,
        "serving.device": "rtx_4090",
    },
    "A 4-bit Qwen3-32B that answers in German, with a small model as its drafter": {
        **preset_changes("Qwen/Qwen3-32B"),
        **_Q4_IN_LLAMA_CPP,
        "serving.device": "rtx_4090",
        "serving.language": "other",
    },
    "gpt-oss-120b on one RTX 4090, with its experts in host memory": {
        **preset_changes("openai/gpt-oss-120b"),
        "serving.engine": "llama_cpp",
        "serving.device": "rtx_4090",
        "serving.host_memory_gb": 64,
        "serving.host_bandwidth_gb_s": 96,
    },
    "A 4-bit MiniCPM5-2B on a Mac": {
        **preset_changes("openbmb/MiniCPM5-2B"),
        **_Q4_IN_LLAMA_CPP,
        "serving.device": "m4_pro",
    },
    "DeepSeek-V4-Pro on eight B200s, at the lowest cost": {
        **preset_changes("deepseek-ai/DeepSeek-V4-Pro-DSpark"),
        "serving.device": "b200",
        "serving.count": 8,
        "serving.split": "expert",
        "serving.kv_bits": 8,
        "serving.users": 256,
        "serving.prompt_tokens": 2000,
        "serving.answer_tokens": 1000,
        "serving.min_tokens_per_second": 30,
        "serving.requests_per_day": 5_000_000,
        "decide.goal": "cost",
    },
    "A private 12B model, and $300": {
        "target.name": "private-12B",
        "target.config": PRESETS["Qwen/Qwen3-14B"] | {"num_hidden_layers": 32},
        "serving.users": 8,
        "serving.requests_per_day": 500_000,
        "training.budget_usd": 300,
    },
}
