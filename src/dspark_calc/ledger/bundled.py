"""The drafter that a DeepSeek-V4 DSpark config describes: MoE blocks stored as mtp.N in the target's checkpoint."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.ledger.model import Ledger, Shape, Stored
from dspark_calc.ledger.settings import Config, as_whole, stated_facts, top_k_of, whole_setting
from dspark_calc.ledger.tally import count_at_once
from dspark_calc.target.recognize import describes_drafter

MAX_BLOCKS = 64
PACKINGS = ("mxfp4", "nvfp4")
_UNCONFIRMED = Notice(
    "layout_assumed",
    "note",
    "This config is not DeepSeek-V4's own, so its drafter is assumed to be laid out like V4's. "
    "Read its checkpoint for exact figures.",
)


class _Shape(NamedTuple):
    """The first fields bear the config's own names."""

    hidden_size: int
    vocab_size: int
    num_attention_heads: int
    head_dim: int
    q_lora_rank: int
    o_lora_rank: int
    o_groups: int
    moe_intermediate_size: int
    hc_mult: int
    dspark_block_size: int
    n_routed_experts: int
    num_experts_per_tok: int
    n_shared_experts: int
    dspark_markov_rank: int
    sliding_window: int
    dspark_target_layer_ids: tuple[int, ...]
    blocks: int
    fp8_block: tuple[int, int]
    fp8_scale_dtype: str


def bundled_ledger(config: Config, name: str, packing: str | None = None) -> Ledger:
    """`packing` is "mxfp4" or "nvfp4", and None follows the config."""
    is_v4 = config.get("model_type") == "deepseek_v4"
    return _ledger(_read_shape(config), name, packing or _packing_of(config), is_v4)


@lru_cache(maxsize=8)
def _ledger(shape: _Shape, name: str, packing: str, is_v4: bool) -> Ledger:
    stored = [
        tensor._replace(name=f"mtp.{block}.{tensor.name}")
        for block in range(shape.blocks)
        for tensor in _block(shape, block, packing)
    ]
    config = shape._asdict() | {"dspark_target_layer_ids": list(shape.dspark_target_layer_ids)}
    notices = () if is_v4 else (_UNCONFIRMED,)
    others = partial(_in_other_packings, shape, name, packing, is_v4)
    return count_at_once(
        stored, config, name=name, source="bundled", exact=is_v4, notices=notices, other_packings=others
    )


def _in_other_packings(shape: _Shape, name: str, packing: str, is_v4: bool) -> list[Ledger]:
    return [_ledger(shape, name, other, is_v4) for other in PACKINGS if other != packing]


def with_other_packings(ledger: Ledger, config: Config) -> Ledger:
    """For a checkpoint that holds the drafter which its config describes."""
    try:
        described = bundled_ledger(config, ledger.name) if describes_drafter(config) else None
    except InputError:
        return ledger
    if described is None or described.params != ledger.params:
        return ledger
    return replace(ledger, other_packings=lambda: [bundled_ledger(config, ledger.name, one) for one in PACKINGS])


def _quantization(config: Config) -> Config:
    quantization = config.get("quantization_config")
    return quantization if isinstance(quantization, dict) else {}


def _packing_of(config: Config) -> str:
    quantization = _quantization(config)
    if "NVFP4" in (str(quantization.get(key)).upper() for key in ("moe_quant_algo", "quant_algo")):
        return "nvfp4"
    return "fp8" if config.get("expert_dtype", quantization.get("expert_dtype")) == "fp8" else "mxfp4"


def _read_shape(config: Config) -> _Shape:
    sizes = {key: whole_setting(config, f"dspark_{key}", key) for key in _Shape._fields[:15]}
    sizes["num_experts_per_tok"] = top_k_of(config)
    if missing := next((key for key in _Shape._fields[:12] if not sizes[key]), None):
        raise InputError(
            f"The config describes a drafter, but its {missing} is missing or not a positive whole number."
        )
    # num_nextn_predict_layers says 1 in these configs, whatever the number of blocks.
    ratios, layer_ids = config["compress_ratios"], stated_facts(config).get("captured_layer_ids", ())
    blocks = len(ratios) - whole_setting(config, "num_hidden_layers") if isinstance(ratios, list) else 0
    if not 0 < blocks <= MAX_BLOCKS or not layer_ids:
        raise InputError(
            f"The config describes a drafter, so compress_ratios must be 1 to {MAX_BLOCKS} longer than "
            "num_hidden_layers, and dspark_target_layer_ids must list its captured layers."
        )
    quantization = _quantization(config)
    block = quantization.get("weight_block_size")
    rows, columns = block if isinstance(block, list) and len(block) == 2 else (128, 128)
    return _Shape(
        **sizes,
        dspark_target_layer_ids=layer_ids,
        blocks=blocks,
        fp8_block=(as_whole(rows) or 128, as_whole(columns) or 128),
        fp8_scale_dtype="F8_E8M0" if quantization.get("scale_fmt", "ue8m0") == "ue8m0" else "F32",
    )


def _block(shape: _Shape, block: int, packing: str) -> Iterator[Stored]:
    hidden = shape.hidden_size
    yield from _attention(shape)
    yield from _experts(shape, packing)
    for part in ("attn", "ffn"):
        yield Stored(f"{part}_norm.weight", "BF16", (hidden,))
        yield from _hyper_connection(shape, f"hc_{part}", mixes=(2 + shape.hc_mult) * shape.hc_mult, scales=3)
    if block == 0:
        yield Stored("main_norm.weight", "BF16", (hidden,))
        yield from _fp8(shape, "main_proj", (hidden, hidden * len(shape.dspark_target_layer_ids)))
    if block == shape.blocks - 1:
        yield Stored("norm.weight", "BF16", (hidden,))
        yield from _hyper_connection(shape, "hc_head", mixes=shape.hc_mult, scales=1)
        yield Stored("confidence_head.proj.weight", "BF16", (1, hidden + shape.dspark_markov_rank))
        for table in ("w1", "w2") if shape.dspark_markov_rank else ():
            yield Stored(f"markov_head.markov_{table}.weight", "BF16", (shape.vocab_size, shape.dspark_markov_rank))


def _attention(shape: _Shape) -> Iterator[Stored]:
    hidden, queries = shape.hidden_size, shape.num_attention_heads * shape.head_dim
    output_rank = shape.o_groups * shape.o_lora_rank
    yield Stored("attn.attn_sink", "F32", (shape.num_attention_heads,))
    yield Stored("attn.kv_norm.weight", "BF16", (shape.head_dim,))
    yield Stored("attn.q_norm.weight", "BF16", (shape.q_lora_rank,))
    yield from _fp8(shape, "attn.wkv", (shape.head_dim, hidden))
    yield from _fp8(shape, "attn.wq_a", (shape.q_lora_rank, hidden))
    yield from _fp8(shape, "attn.wq_b", (queries, shape.q_lora_rank))
    yield from _fp8(shape, "attn.wo_a", (output_rank, queries // shape.o_groups))
    yield from _fp8(shape, "attn.wo_b", (hidden, output_rank))


def _experts(shape: _Shape, packing: str) -> Iterator[Stored]:
    hidden, width, experts = shape.hidden_size, shape.moe_intermediate_size, shape.n_routed_experts
    yield Stored("ffn.gate.weight", "BF16", (experts, hidden))
    yield Stored("ffn.gate.bias", "F32", (experts,))
    for matrix in ("w1", "w2", "w3"):
        order = -1 if matrix == "w2" else 1
        name, size = f"ffn.experts.E.{matrix}", (width, hidden)[::order]
        packed = _fp8(shape, name, size) if packing == "fp8" else _fp4(name, size, packing)
        yield from (tensor._replace(copies=experts) for tensor in packed)
        if shape.n_shared_experts:
            yield from _fp8(shape, f"ffn.shared_experts.{matrix}", (shape.n_shared_experts * width, hidden)[::order])


def _hyper_connection(shape: _Shape, name: str, mixes: int, scales: int) -> Iterator[Stored]:
    yield Stored(f"{name}_fn", "F32", (mixes, shape.hc_mult * shape.hidden_size))
    yield Stored(f"{name}_base", "F32", (mixes,))
    yield Stored(f"{name}_scale", "F32", (scales,))


def _fp8(shape: _Shape, name: str, size: Shape) -> Iterator[Stored]:
    yield Stored(f"{name}.weight", "F8_E4M3", size)
    blocks = tuple(-(-length // side) for length, side in zip(size, shape.fp8_block, strict=True))
    yield Stored(f"{name}.scale", shape.fp8_scale_dtype, blocks)


def _fp4(name: str, size: Shape, packing: str) -> Iterator[Stored]:
    rows, columns = size
    yield Stored(f"{name}.weight", "I8" if packing == "mxfp4" else "U8", (rows, -(-columns // 2)))
    if packing == "mxfp4":
        yield Stored(f"{name}.scale", "F8_E8M0", (rows, -(-columns // 32)))
    else:
        yield Stored(f"{name}.weight_scale", "F8_E4M3", (rows, -(-columns // 16)))
        yield Stored(f"{name}.weight_scale_2", "F32", ())
        yield Stored(f"{name}.input_scale", "F32", ())
