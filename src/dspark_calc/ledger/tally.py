"""Stored tensors counted into a ledger. Planned, bundled and real drafters all come this way."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import add
from typing import Any

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.results import Notice
from dspark_calc.core.tensors import Role
from dspark_calc.drafter.methods import Method, dspark, eagle3, mtp
from dspark_calc.gguf.types import TYPES
from dspark_calc.ledger.headers import DTYPE_BITS
from dspark_calc.ledger.model import Ledger, Pattern, Shape, Stored, Subtotal, Weight
from dspark_calc.ledger.names import OUTSIDE_BLOCKS, natural_order, pattern_and_block, role_of
from dspark_calc.ledger.packing import Unpacked, Unpacker, is_cache_scale, logical_name, owner_of
from dspark_calc.ledger.settings import Config, stated_facts, top_k_of, whole_setting
from dspark_calc.scenario.ledger import LARGEST_COUNT

PIECE_ROWS = 100
MOST_VARIANTS = 8
KV_BYTES = 2
V4_TOP_K = 6
_BLOCK_ROLES = (Role.ATTENTION, Role.RECURRENT, Role.FFN, Role.ROUTED_EXPERTS)
_KV_PROJECTIONS = (".k_proj.weight", ".v_proj.weight", ".wkv.weight", ".kv_proj.weight", ".kv_a_proj_with_mqa.weight")
Sums = defaultdict[Any, list[Any]]


def _sums() -> Sums:
    """Tensors, parameters, scale elements and bytes, in the order of Subtotal."""
    return defaultdict(lambda: [0, 0, 0, 0])


class Tally:
    """Iterate `count`, which yields between short pieces, then take the `ledger`."""

    def __init__(self, stored: Sequence[Stored], config: Config) -> None:
        self._stored = stored
        self._config = config
        self._digest = 0
        self._by_pattern, self._by_block, self._by_shard = _sums(), _sums(), _sums()
        self._weights: dict[str, Weight] = {}
        self._layers: set[str] = set()
        self._experts: defaultdict[str, int] = defaultdict(int)
        self._kv_widths: dict[str, int] = {}
        self._assumed: tuple[str, str] | None = None
        self._variants: defaultdict[str, list[Stored]] = defaultdict(list)
        self._owners: dict[str, str] = {}
        self._metadata: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def count(self) -> Iterator[None]:
        dtypes = {stored.name: stored.dtype for stored in self._stored}
        hidden_sizes: set[int] = set()
        for piece in _pieces(self._stored):
            self._digest = zlib.crc32(ascii([stored[:5] for stored in piece]).encode(), self._digest)
            for stored in piece:
                self._note_name(stored, dtypes)
                if stored.name.endswith(("input_layernorm.weight", "attn_norm.weight")):
                    hidden_sizes.update(stored.shape)
            yield
        unpacker = Unpacker(self._config, hidden_sizes)
        for piece in _pieces([stored for stored in self._stored if stored.name in self._metadata]):
            for stored in piece:
                unpacker.learn_from(stored, self._metadata_of(stored))
            yield
        formats: dict[str, str] = {}
        # Weights come first, since their metadata goes under their format.
        for piece in _pieces(sorted(self._stored, key=lambda stored: stored.name in self._owners)):
            for stored in piece:
                self._add(stored, unpacker, formats)
            yield

    def _note_name(self, stored: Stored, dtypes: dict[str, str]) -> None:
        variants = self._variants[stored.name]
        if not variants or (len(variants) < MOST_VARIANTS and all(seen[1:3] != stored[1:3] for seen in variants)):
            variants.append(stored)
        stated = stored.meaning and stored.meaning.scaled and (stored.meaning.scaled, stored.name.rpartition(".")[2])
        if owner := stated if stored.meaning else owner_of(stored.name, dtypes):
            self._owners[stored.name] = owner[0]
            self._metadata[owner[0]][owner[1]] = stored.name

    def _metadata_of(self, weight: Stored) -> dict[str, Stored]:
        """Where the experts of one block are packed in several ways, the ways pair up in the order first seen."""
        if not (names := self._metadata.get(weight.name)):
            return {}
        order = next((i for i, seen in enumerate(self._variants[weight.name]) if seen[1:3] == weight[1:3]), 0)
        return {kind: self._variants[name][min(order, len(self._variants[name]) - 1)] for kind, name in names.items()}

    def _add(self, stored: Stored, unpacker: Unpacker, formats: dict[str, str]) -> None:
        owner = self._owners.get(stored.name)
        pattern, block = pattern_and_block(stored.name)
        meaning = stored.meaning
        role = meaning.role if meaning else role_of(logical_name(pattern_and_block(owner)[0] if owner else pattern))
        elements = math.prod(stored.shape) * stored.copies
        size_bytes = TYPES[stored.dtype].bytes_of(stored.shape) if meaning else elements * DTYPE_BITS[stored.dtype] // 8
        usual_pattern = pattern_and_block(meaning.usual_name)[0] if meaning else _unprefixed(pattern)
        logical_shape: Shape | None = None
        if owner or is_cache_scale(stored):
            format_name = formats.get(owner or "", "KV cache scales")
            amounts = (stored.copies, 0, elements, size_bytes)
        else:
            metadata = self._metadata_of(stored)
            unpacked = unpacker.unpack(stored, metadata, is_expert=role is Role.ROUTED_EXPERTS)
            logical_shape, format_name, _ = unpacked
            formats.setdefault(stored.name, format_name)
            amounts = (stored.copies, math.prod(logical_shape) * stored.copies, 0, size_bytes)
            self._note_weight(stored, unpacked, usual_pattern, metadata)
            self._note_structure(stored, unpacked, role, block)
        key = (pattern, role, format_name, stored.dtype, stored.shape, logical_shape, usual_pattern)
        for sums in (self._by_pattern[key], self._by_block[block], self._by_shard[stored.shard]):
            _accumulate(sums, amounts)

    def _note_weight(self, stored: Stored, unpacked: Unpacked, pattern: str, metadata: dict[str, Stored]) -> None:
        name = _usual_name(stored)
        params = math.prod(unpacked.shape) * stored.copies + (
            self._weights[name].params if name in self._weights else 0
        )
        layout = tuple(sorted(part[1:3] for part in (stored, *metadata.values()))) if metadata else (stored[1:3],)
        self._weights[name] = Weight(pattern, unpacked.shape, params, unpacked.format, layout)
        if unpacked.assumed and not self._assumed:
            self._assumed = (stored.name, unpacked.format)

    def _note_structure(self, stored: Stored, unpacked: Unpacked, role: Role, block: str) -> None:
        if role in _BLOCK_ROLES and block != OUTSIDE_BLOCKS:
            self._layers.add(block)
        if role is Role.ROUTED_EXPERTS:
            is_stack = ".E." not in stored.name and len(unpacked.shape) > 2
            self._experts[stored.name] += unpacked.shape[0] if is_stack else stored.copies
        elif role is Role.ATTENTION and (name := _usual_name(stored)).endswith(_KV_PROJECTIONS):
            self._kv_widths[name] = unpacked.shape[0] if len(unpacked.shape) == 2 else 0

    def ledger(self, notices: Sequence[Notice] = (), **facts: Any) -> Ledger:
        """`facts` are fields of Ledger that the tensors do not tell, or that the caller knows better."""
        patterns = [Pattern(name, *sums, *kind) for (name, *kind), sums in self._by_pattern.items()]
        by_component, by_format = _sums(), _sums()
        for (_, role, format_name, *_), sums in self._by_pattern.items():
            _accumulate(by_component[role], sums)
            _accumulate(by_format[format_name], sums)
        tensors, params, scale_elements, size_bytes = (sum(sums[i] for sums in by_format.values()) for i in range(4))
        if not 0 < params <= LARGEST_COUNT or size_bytes > LARGEST_COUNT:
            cause = "states sizes too large to be real" if params else "holds no weights"
            raise InputError(f"{quoted(facts['name'])} {cause}.")
        params_in = defaultdict(int, {role: sums[1] for role, sums in by_component.items()})
        experts = max(self._experts.values(), default=0)
        top_k, routing_notices = self._top_k(experts)
        recipe = _recipe(patterns, self._config)
        counted = {
            "digest": f"{zlib.crc32(ascii(recipe).encode(), self._digest):08x}",
            "is_drafter": _is_drafter(patterns),
            "exact": not self._assumed,
            "params": params,
            "tensors": tensors,
            "weight_tensors": sum(row.tensors for row in patterns if row.logical_shape is not None),
            "scale_elements": scale_elements,
            "bytes": size_bytes,
            "table_params": params_in[Role.EMBEDDING] + params_in[Role.OUTPUT_HEAD],
            "markov_params": params_in[Role.MARKOV],
            "routed_expert_params": params_in[Role.ROUTED_EXPERTS],
            "experts": experts,
            "top_k": top_k,
            "layers": len(self._layers),
            "kv_bytes_per_token": self._kv_bytes_per_token(),
            "by_component": _largest_first(by_component),
            "by_format": _largest_first(by_format),
            "by_block": _in_order(self._by_block),
            "by_shard": () if "" in self._by_shard else _in_order(self._by_shard),
            "by_pattern": tuple(sorted(patterns, key=lambda row: row.name)),
            "weights": self._weights,
            "notices": (*notices, *self._packing_notices(), *routing_notices),
        }
        return Ledger(**counted | recipe | facts)

    def _top_k(self, experts: int) -> tuple[int, list[Notice]]:
        if not experts or (top_k := top_k_of(self._config)):
            return experts and min(top_k, experts), []
        if experts in (256, 384) and "mtp.0.hc_attn_fn" in self._variants:
            wording = (
                "There is no config.json, so active parameters assume DeepSeek-V4's {top_k_count} experts a token."
            )
            return V4_TOP_K, [Notice("top_k_assumed", "note", wording, {"top_k_count": V4_TOP_K})]
        wording = "Active parameters are unknown: only a config.json says how many experts a token uses. Add that file."
        return 0, [Notice("top_k_unknown", "note", wording)]

    def _kv_bytes_per_token(self) -> int:
        # Where keys double as values there is no v_proj, yet both are cached.
        lone_keys = (
            n for n in self._kv_widths if ".k_proj." in n and n.replace(".k_proj.", ".v_proj.") not in self._kv_widths
        )
        return KV_BYTES * (sum(self._kv_widths.values()) + sum(self._kv_widths[name] for name in lone_keys))

    def _packing_notices(self) -> list[Notice]:
        if not self._assumed:
            return []
        wording = (
            "Neither the headers nor a config.json say how {tensor} is packed. It is counted as {format}, "
            "so the parameters may be off. The bytes are exact."
        )
        facts = {"tensor": quoted(self._assumed[0]), "format": self._assumed[1]}
        return [Notice("packing_assumed", "warning", wording, facts)]


def count_at_once(stored: Sequence[Stored], config: Config, **facts: Any) -> Ledger:
    tally = Tally(stored, config)
    for _ in tally.count():
        pass
    return tally.ledger(**facts)


def _usual_name(stored: Stored) -> str:
    """The name by which a weight is matched across packings and formats."""
    return stored.meaning.usual_name if stored.meaning else _unprefixed(stored.name)


def _unprefixed(name: str) -> str:
    return logical_name(name).removeprefix("model.")


def _is_drafter(patterns: Sequence[Pattern]) -> bool:
    """DSpark's heads tell, and so does a fusion ahead of the blocks. A target's own MTP layer has one inside."""
    roles = {row.component for row in patterns if row.component is not Role.FUSION or ".N." not in row.name}
    return bool(roles & {Role.MARKOV, Role.CONFIDENCE}) or roles >= {Role.FUSION, Role.ATTENTION}


def _method_by_tensors(patterns: Sequence[Pattern]) -> Method | None:
    """DFlash has no tensor of its own kind, so only a config tells it."""
    if any(row.component in (Role.MARKOV, Role.CONFIDENCE) for row in patterns):
        return dspark.METHOD
    if all(row.name.startswith("blk.") or "mtp." in row.name for row in patterns):
        return mtp.METHOD
    return eagle3.METHOD if any("midlayer." in row.name for row in patterns) else None


def _recipe(patterns: Sequence[Pattern], config: Config) -> dict[str, Any]:
    matrices = {row.component: row.logical_shape for row in patterns if len(row.logical_shape or ()) == 2}
    hidden, fused = matrices.get(Role.FUSION) or (0, 0)
    markov_rows = ((row.logical_shape or (0,))[0] for row in patterns if row.component is Role.MARKOV)
    facts = stated_facts(config, _method_by_tensors(patterns))
    return facts | {
        "captured_layers": len(facts.get("captured_layer_ids", ())) or (fused // hidden if hidden else None),
        "target_table_params": hidden * (whole_setting(config, "vocab_size") or max(markov_rows, default=0)),
    }


def _pieces(stored: Sequence[Stored]) -> Iterator[Sequence[Stored]]:
    return (stored[start : start + PIECE_ROWS] for start in range(0, len(stored), PIECE_ROWS))


def _accumulate(sums: list[int], amounts: Sequence[int]) -> None:
    sums[:] = map(add, sums, amounts)


def _largest_first(sums: Sums) -> tuple[Subtotal, ...]:
    return tuple(sorted((Subtotal(str(name), *row) for name, row in sums.items()), key=lambda row: -row.params))


def _in_order(sums: Sums) -> tuple[Subtotal, ...]:
    names = sorted(sums, key=lambda name: (name == OUTSIDE_BLOCKS, natural_order(name)))
    return tuple(Subtotal(name, *sums[name]) for name in names)
