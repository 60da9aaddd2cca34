"""The fitted constants of a pass's time. `python -m tools.fit_serving` fits them to the catalog's runs."""

from collections.abc import Mapping
from typing import NamedTuple

from dspark_calc.catalog import load
from dspark_calc.core.quantity import Operand, given


class Constants(NamedTuple):
    block_seconds: Operand
    token_seconds: Operand
    expert_matmul_share: Operand
    routing_exponent: Operand
    link_share: Operand
    amd_share: Operand
    narrow_flops_per_byte: Operand
    prefill_block_seconds: Operand
    queue_exponent: Operand
    server_round_seconds: Operand
    desktop_token_seconds: Operand
    state_block_seconds: Operand
    tokens_per_pass: Operand
    host_share: Operand
    pcie_share: Operand
    cuda_narrow_share: Operand
    small_pass_seconds: Operand
    reread_share: Operand


MEANINGS: Mapping[str, tuple[str, str]] = {
    "block_seconds": ("λ", "seconds to launch the kernels of one block"),
    "token_seconds": ("τ", "seconds to sample and keep track of one decoded token"),
    "expert_matmul_share": ("μ", "share of the best matmul rate that a GPU server's expert kernels reach"),
    "routing_exponent": ("ρ", "routing is uneven, so n tokens reach as many experts as n^ρ independent ones"),
    "link_share": ("β", "share of its peak rate that NVLink or xGMI reaches on a pass's messages"),
    "amd_share": ("α", "share of an AMD device's rates that vLLM and SGLang reach"),
    "narrow_flops_per_byte": ("ν", "FLOPs per byte of bandwidth in llama.cpp's and MLX's small batches, without CUDA"),
    "prefill_block_seconds": ("λp", "seconds for a GPU server to launch one block for a prompt, outside a CUDA graph"),
    "queue_exponent": ("γ", "among c users, a new prompt waits for c^γ − 1 others"),
    "server_round_seconds": ("os", "seconds of bookkeeping in a round of vLLM or SGLang"),
    "desktop_token_seconds": ("od", "seconds for llama.cpp or MLX to sample one drafted position on the host"),
    "state_block_seconds": ("σ", "seconds for each block and drafted position, in a target that keeps a state"),
    "tokens_per_pass": ("z", "tokens that add as much unexplained time to a pass as the pass has by itself"),
    "host_share": ("η", "share of the host's read bandwidth that llama.cpp's CPU kernels reach"),
    "pcie_share": ("βp", "share of PCIe's peak rate that a pass's messages between devices reach"),
    "cuda_narrow_share": ("νc", "share of the best matmul rate in llama.cpp's small quantized batches, on CUDA"),
    "small_pass_seconds": ("op", "seconds for llama.cpp or MLX to start a draft model's pass and fetch its token"),
    "reread_share": ("ω", "share of the weights that mlx-lm reads again for each drafted token that it verifies"),
}
"""Each one's symbol, and what it stands for."""

FITTED = Constants(**load("serving_fit"))
EXPLAINED = Constants(
    **{
        name: given(symbol, getattr(FITTED, name), f"{meaning} (fitted)")
        for name, (symbol, meaning) in MEANINGS.items()
    }
)
"""The same values as symbols, for formulas that a reader will see."""
