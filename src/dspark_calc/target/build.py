"""From a config to a target: its family's parts, stacked and counted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from dspark_calc.core.errors import quoted
from dspark_calc.core.tensors import Role, Tensor, count_params
from dspark_calc.target.attention import stated_heads
from dspark_calc.target.families import UNKNOWN
from dspark_calc.target.family import Family
from dspark_calc.target.gguf import SECTION, gguf_layout
from dspark_calc.target.keys import MAX_POSITIONS, Keys
from dspark_calc.target.model import Target
from dspark_calc.target.nesting import TIE_IS_UNCLEAR, family_keys
from dspark_calc.target.parts import Cache, Experts, Heads, Part, Stack, linear, norm
from dspark_calc.target.recognize import refuse_non_target
from dspark_calc.target.typed import MissingKeys
from dspark_calc.target.weights import Stored, stored_weights

_LAYER_NORMS = (
    "input_layernorm",
    "post_attention_layernorm",
    "pre_feedforward_layernorm",
    "post_feedforward_layernorm",
)
_NOT_MULTIPLIED = (Role.EMBEDDING, Role.LOOKUP, Role.OUTPUT_HEAD)
# Each of these adds tensors. Where one is set and the family's layout never asks for it, the count may miss them.
_TELLTALES = (
    "num_experts",
    "kv_lora_rank",
    "linear_num_value_heads",
    "mamba_d_state",
    "hybrid_override_pattern",
    "hidden_size_per_layer_input",
    "add_cross_attention",
    "cross_attention_layers",
    "per_layer_config",
    "block_configs",
    "attn_res_block_size",
    "engram_num_embeddings",
)


def build_target(document: Mapping[str, Any]) -> Target:
    """A target without a name, in the weight format that its config states. Raises InputError."""
    refuse_non_target(document)
    keys, family = (Keys(document), None) if SECTION in document else family_keys(document)
    model_type = keys.word("model_type")
    if family:
        _doubt_family(keys, family, model_type)
        stacks = [*family.mixers(keys), *family.ffns(keys), _norms(keys, family)]
        tied = keys.flag("tie_word_embeddings")
        others = _outside_the_layers(keys, family, tied)
        gguf_type = ""
    else:
        stacks, others, stored, gguf_type = gguf_layout(keys)
        tied = not count_params(others, Role.OUTPUT_HEAD)
    heads, last_attention = _first_and_last_heads(keys, stacks)
    if keys.missing:
        raise MissingKeys(keys.missing, document)
    mtp_layers = keys.optional("num_nextn_predict_layers")
    assumed_of_bytes: list[str] = []
    if family:
        stored, assumed_of_bytes = stored_weights(keys, stacks, others)
        _doubt_telltales(keys)

    tensors = (*_merged(stacks), *others)
    params = count_params(tensors)
    body = sum(tensor.active_params for tensor in tensors if tensor.is_matrix and tensor.role not in _NOT_MULTIPLIED)
    experts = next((stack.part.experts for stack in stacks if stack.part.experts), Experts(0, 0, 0))
    bits = sum(weights.params * weights.format.bits for weights in stored)
    return Target(
        name="",
        model_type=model_type,
        exact=not keys.doubts,
        assumptions=(*keys.doubts, *_defaults_used(keys), *assumed_of_bytes),
        config=keys.kept,
        tensors=tensors,
        params=params,
        active_params=sum(tensor.active_params for tensor in tensors),
        matmul_params=body + keys.size("vocab_size") * keys.hidden,
        body_matmul_params=body,
        routed_expert_params=count_params(tensors, Role.ROUTED_EXPERTS),
        hidden_size=keys.hidden,
        layers=keys.layers,
        vocab_size=keys.size("vocab_size"),
        tied=tied,
        heads=heads.heads,
        kv_heads=heads.kv_heads,
        head_dim=heads.head_dim,
        last_attention=last_attention,
        ffn_width=next((stack.part.ffn_width for stack in stacks if stack.part.ffn_width), 0),
        experts=experts.routed,
        top_k=experts.top_k,
        expert_width=experts.width,
        mtp_layers=mtp_layers,
        max_context_tokens=_context_limit(keys, model_type),
        stored=tuple(stored),
        weight_format=f"GGUF {gguf_type}" if gguf_type else _format_name(stored),
        gguf_type=gguf_type,
        weight_bytes=round(bits / 8),
        weight_bits=bits / params,
        caches=_caches(stacks),
        state_bytes=sum(stack.part.state_bytes * len(stack.layers) for stack in stacks),
    )


def _context_limit(keys: Keys, model_type: str) -> int:
    """As vLLM and SGLang derive it. Only the result is kept, in place of the stated length."""
    stated, key = keys.optional("n_positions"), keys.spelling("n_positions")
    scaling = keys.config.get("rope_scaling") or keys.config.get("rope_parameters")
    # Gemma 3's stated length, like Llama 3's and LongRoPE's, is already the scaled one.
    if not key or not stated or not isinstance(scaling, dict) or model_type.startswith("gemma3"):
        return stated
    rope = Keys(scaling)
    kind = rope.word("rope_type") or rope.word("type")
    if kind in ("yarn", "linear", "dynamic"):
        unscaled = (kind == "yarn" and rope.optional("original_max_position_embeddings")) or stated
        keys.kept[key] = min(max(stated, int(unscaled * rope.factor("factor"))), MAX_POSITIONS)
    return int(keys.kept[key])


def _first_and_last_heads(keys: Keys, stacks: Sequence[Stack]) -> tuple[Heads, Heads]:
    ends = {index: part.heads for part, layers in stacks if part.heads for index in (layers[0], layers[-1])}
    ends = ends or {0: stated_heads(keys)}
    return ends[min(ends)], ends[max(ends)]


def _doubt_family(keys: Keys, family: Family, model_type: str) -> None:
    if family is UNKNOWN:
        cause = f"The family {quoted(model_type)} is not known here" if model_type else "No family is named"
        keys.doubt(f"{cause}, so its layers are assumed from the usual keys.")
        if keys.spelling("tie_word_embeddings"):
            keys.kept["tie_word_embeddings"] = keys.flag("tie_word_embeddings")
        else:
            keys.doubt("The output head is taken to be a table of its own, not tied to the embedding.")
    elif family.caveat:
        keys.doubt(family.caveat)
    if keys.flag(TIE_IS_UNCLEAR):
        keys.doubt("Whether the output head is tied follows the text config. Its wrapper's default is the opposite.")


def _doubt_telltales(keys: Keys) -> None:
    for name in [name for name in _TELLTALES if name not in keys.asked]:
        key = keys.spelling(name)
        if key and str(keys.config[key]).lower() not in ("0", "false", "[]", "{}"):
            keys.kept[key] = True
            keys.doubt(f"The config sets {key}, and what that adds is not counted.")


def _defaults_used(keys: Keys) -> list[str]:
    values = ", ".join(f"{name} = {value}" for name, value in sorted(keys.defaulted.items()))
    return [f"For keys that the config leaves out, the family's defaults are used: {values}."] if values else []


def _norms(keys: Keys, family: Family) -> Stack:
    tensors = [tensor for name in _LAYER_NORMS[: family.norms] for tensor in norm(name, keys.hidden, family.norm_bias)]
    return Stack(Part(tensors), range(keys.layers))


def _outside_the_layers(keys: Keys, family: Family, tied: bool) -> list[Tensor]:
    vocab = keys.size("vocab_size")
    return [
        *linear("embed_tokens", vocab, keys.hidden, Role.EMBEDDING),
        *norm("norm", keys.hidden, family.norm_bias),
        *(() if tied else linear("lm_head", vocab, keys.hidden, Role.OUTPUT_HEAD)),
        *(tensor for extra in family.extras for tensor in extra(keys)),
    ]


def _merged(stacks: Sequence[Stack]) -> list[Tensor]:
    """One entry for each name and shape, however many kinds of layer have it."""
    layers: Counter[Tensor] = Counter()
    for stack in stacks:
        for tensor in stack.part.tensors:
            layers[tensor] += len(stack.layers)
    return [
        Tensor(
            f"layers.N.{one.name}",
            one.shape,
            one.role,
            one.copies * count,
            one.active_copies and one.active_copies * count,
        )
        for one, count in layers.items()
    ]


def _caches(stacks: Sequence[Stack]) -> dict[Cache, int]:
    layers: Counter[Cache] = Counter()
    for stack in stacks:
        for cache in stack.part.caches:
            layers[cache] += len(stack.layers)
    return dict(layers)


def _format_name(stored: Sequence[Stored]) -> str:
    """The quantized formats, the commonest first, as in "mxfp4 + fp8". Tables and norms stay in 16 bits anyway."""
    params: Counter[str] = Counter()
    for weights in stored:
        params[weights.format.name] += weights.params
    names = [name for name, _ in params.most_common()]
    return " + ".join([name for name in names if name not in ("bf16", "fp16")] or names)
