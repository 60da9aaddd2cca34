"""A target from a GGUF. Its config lists the file's own tensors, so the count needs no knowledge of the family."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.gguf.names import usual_name
from dspark_calc.gguf.types import TYPES
from dspark_calc.target.attention import stated_heads
from dspark_calc.target.keys import FIELD, Keys, refusal
from dspark_calc.target.parts import Cache, Experts, Heads, Part, Stack, stacks
from dspark_calc.target.patterns import FULL, SLIDING, always, listed, per_layer
from dspark_calc.target.quantization import Format
from dspark_calc.target.recurrent import state_bytes
from dspark_calc.target.weights import Stored

SECTION = "gguf"
MAX_TENSORS = 200_000
_MOST_PARAMS = 2**53


class GgufLayout(NamedTuple):
    stacks: list[Stack]
    others: list[Tensor]
    stored: list[Stored]
    quantization: str


class _Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    role: Role


class _Layer(NamedTuple):
    entries: frozenset[_Entry]
    sliding: bool
    shares_cache: bool
    compression: int

    def shape_of(self, module: str) -> tuple[int, ...]:
        return next((entry.shape for entry in self.entries if entry.name == f"{module}.weight"), ())

    def rows(self, module: str) -> int:
        return (self.shape_of(module) or (0,))[0]

    def has(self, role: Role) -> bool:
        return any(entry.role is role for entry in self.entries)


def gguf_layout(keys: Keys) -> GgufLayout:
    section = keys.section(SECTION)
    by_layer: dict[int | None, list[_Entry]] = {}
    params: Counter[tuple[Role, Format]] = Counter()
    for entry, format, layers in _rows(section, keys.layers):
        params[entry.role, format] += math.prod(entry.shape) * len(layers)
        for layer in layers:
            by_layer.setdefault(layer, []).append(entry)
    if not 0 < params.total() <= _MOST_PARAMS:
        raise InputError("The GGUF holds no weights, or states sizes too large to be real.", FIELD)
    if empty := sum(layer not in by_layer for layer in range(keys.layers)):
        keys.doubt(f"{empty} of its {keys.layers} layers have no tensors in the file.")
    others = [_tensor(keys, entry) for entry in by_layer.get(None, ())]
    keys.kept["tie_word_embeddings"] = not any(tensor.role is Role.OUTPUT_HEAD for tensor in others)
    _keep_what_others_read(keys)
    return GgufLayout(
        stacks(_layers(keys, by_layer), lambda layer: _part(keys, layer)),
        others,
        [Stored(role, format, count) for (role, format), count in params.items()],
        section.word("type") or "mixed",
    )


def _rows(section: Keys, depth: int) -> Iterator[tuple[_Entry, Format, Sequence[int | None]]]:
    seen: set[tuple[str, int | None]] = set()
    for row in section.sections("tensors"):
        name, kind, role, indexes = row.word("name"), row.word("type"), row.word("role").upper(), row.wholes("layers")
        shape = tuple(row.wholes("shape", low=1) or (1,))
        if kind not in TYPES or role not in Role.__members__ or len(shape) > 4 or max(indexes or [0]) >= depth:
            raise refusal("GGUF tensor", name, "its type, role, shape or layers cannot be read")
        layers: Sequence[int | None] = indexes or [None]
        before = len(seen)
        seen.update((name, layer) for layer in layers)
        if len(seen) != before + len(layers) or len(seen) > MAX_TENSORS:
            raise refusal("GGUF tensor", name, f"it comes twice, or is past the limit of {MAX_TENSORS:,} tensors")
        yield _Entry(name, shape, Role[role]), Format(kind, TYPES[kind].bits), layers


def _keep_what_others_read(keys: Keys) -> None:
    """The drafter's shape and the typed form go by these."""
    for name in ("intermediate_size", "moe_intermediate_size", "num_experts", "kv_lora_rank"):
        keys.optional(name)
    keys.optional("hidden_size_per_layer_input")
    keys.flag("attention_bias")
    keys.flag("attention_k_eq_v")
    keys.factor("final_logit_softcapping")


def _layers(keys: Keys, by_layer: dict[int | None, list[_Entry]]) -> list[_Layer]:
    kinds = listed("layer_types", always(FULL))(keys)
    ratios = per_layer(keys, "compress_ratios", (keys.wholes("compress_ratios") or [0])[: keys.layers])
    first_sharing = keys.layers - keys.optional("num_kv_shared_layers")
    return [
        _Layer(frozenset(by_layer.get(index, ())), kinds[index] == SLIDING, index >= first_sharing, ratios[index])
        for index in range(keys.layers)
    ]


def _is_convolution(entry: _Entry) -> bool:
    return entry.name.startswith(("ssm_conv1d", "shortconv.conv")) and len(entry.shape) > 1


def _tensor(keys: Keys, entry: _Entry) -> Tensor:
    name, shape, role = usual_name(entry.name), entry.shape, entry.role
    if role is Role.ROUTED_EXPERTS and "_exps." in entry.name and len(shape) > 1:
        return Tensor(name, shape[1:], role, shape[0], min(keys.size("num_experts_per_tok"), shape[0]))
    if _is_convolution(entry):
        return Tensor(name, (math.prod(shape[:-1]), 1, shape[-1]), role)
    # Latent attention keeps a matrix for each head in one tensor.
    return Tensor(name, (math.prod(shape[:-1]), shape[-1]) if len(shape) > 2 else shape, role)


def _part(keys: Keys, layer: _Layer) -> Part:
    heads, caches = _attention(keys, layer) if layer.has(Role.ATTENTION) else (None, [])
    down, experts = layer.shape_of("ffn_down"), layer.shape_of("ffn_down_exps")
    if layer.has(Role.ROUTED_EXPERTS) and not experts:
        keys.doubt("Its experts are stored in a way that is not known here, so all of them count as active.")
    return Part(
        [_tensor(keys, entry) for entry in sorted(layer.entries)],
        [] if layer.shares_cache else caches,
        _state_bytes(keys, layer),
        heads,
        down[-1] if down else 0,
        Experts(experts[0], min(keys.size("num_experts_per_tok"), experts[0]), experts[-1]) if experts else None,
    )


def _attention(keys: Keys, layer: _Layer) -> tuple[Heads, list[Cache]]:
    heads = stated_heads(keys)
    window = keys.optional("sliding_window") if layer.sliding else 0
    if width := layer.rows("attn_kv_a_mqa") or layer.rows("attn_kv"):
        picked = keys.optional("index_topk")
        caches = [Cache(width, window, 0 if window else picked)]
        caches += [Cache(size) for size in [layer.rows("indexer.attn_k")] if size]
        if ratio := layer.compression:
            index_width = keys.optional("index_head_dim") if layer.rows("indexer.proj") else 0
            caches.append(Cache(width / ratio, picked_tokens=ratio * picked if index_width else 0))
            caches += [Cache(index_width / ratio)] if index_width else []
        return Heads(heads.heads, 1, heads.head_dim, latent=True), caches
    head_dim = (not layer.sliding and keys.optional("global_head_dim")) or heads.head_dim
    key_width = layer.rows("attn_k") or heads.kv_heads * head_dim
    cache = Cache(key_width + (layer.rows("attn_v") or key_width), window)
    return Heads(heads.heads, max(1, key_width // head_dim), head_dim), [cache]


def _state_bytes(keys: Keys, layer: _Layer) -> int:
    if not layer.has(Role.RECURRENT):
        return 0
    kernels = [entry.shape for entry in layer.entries if _is_convolution(entry)]
    if not kernels:
        keys.doubt("Its recurrent layers are of a kind that is not known here, so their state is not counted.")
        return 0
    state_values = keys.optional("mamba_d_ssm") * keys.optional("mamba_d_state")
    return state_bytes(state_values, sum(math.prod(shape[:-1]) for shape in kernels), kernels[0][-1])
