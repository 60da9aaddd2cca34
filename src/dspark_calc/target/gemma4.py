"""Gemma 4: wider heads on full layers, layers that share a cache, experts beside the FFN, and per-layer inputs."""

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.target.attention import grouped, stated_heads
from dspark_calc.target.ffn import dense, experts
from dspark_calc.target.keys import Keys, refusal
from dspark_calc.target.parts import Heads, Part, Stack, linear, norm, stacks
from dspark_calc.target.patterns import FULL, SLIDING, full_every, listed


def mixers(keys: Keys) -> list[Stack]:
    # The last layer is always full, whatever the list says.
    kinds = [*listed("layer_types", full_every(6))(keys)[:-1], FULL]
    if not set(kinds) <= {FULL, SLIDING}:
        keys.doubt(f"Layers of a kind that is not known here count as {FULL}.")
    keys_as_values, first_sharing = keys.flag("attention_k_eq_v"), _first_sharing(keys)
    keys.factor("final_logit_softcapping")  # Its drafter copies the cap.

    def build(layer: tuple[bool, Heads, bool]) -> Part:
        sliding, heads, sharing = layer
        projections = "" if sharing else "k" if keys_as_values and not sliding else "kv"
        return grouped(keys, sliding, heads, projections=projections, bias="attention_bias", qk_norm=True)

    layers = enumerate(zip(kinds, _heads_by_layer(keys, kinds), strict=True))
    return stacks([(kind == SLIDING, heads, index >= first_sharing) for index, (kind, heads) in layers], build)


def _first_sharing(keys: Keys) -> int:
    return keys.layers - keys.optional("num_kv_shared_layers")


def _heads_by_layer(keys: Keys, kinds: list[str]) -> list[Heads]:
    local = stated_heads(keys)
    if not keys.spelling("per_layer_config"):
        kv_heads = keys.optional("num_global_key_value_heads") if keys.flag("attention_k_eq_v") else 0
        wide = Heads(local.heads, kv_heads or local.kv_heads, keys.size("global_head_dim"))
        return [local if kind == SLIDING else wide for kind in kinds]
    # transformers writes the two global keys out again as overrides for each full layer.
    overrides, heads = keys.section("per_layer_config"), [local] * len(kinds)
    for index in overrides.config:
        if not (str(index).isdecimal() and len(index) < 5 and int(index) < len(kinds)):
            raise refusal("per_layer_config entry", index, "it must be the index of a layer")
        layer = overrides.section(index)
        kv_heads, head_dim = layer.optional("num_key_value_heads"), layer.optional("head_dim")
        heads[int(index)] = Heads(local.heads, kv_heads or local.kv_heads, head_dim or local.head_dim)
        if layer.config.keys() - layer.asked:
            layer.kept["other"] = True
            keys.doubt("Of per_layer_config, only the heads are counted.")
    return heads


def dense_ffns(keys: Keys) -> list[Stack]:
    width, layers = keys.size("intermediate_size"), range(keys.layers)
    first_wide = _first_sharing(keys) if keys.flag("use_double_wide_mlp") else keys.layers
    return stacks([width * (1 + (index >= first_wide)) for index in layers], lambda width: dense(keys, width))


def ffns(keys: Keys) -> list[Stack]:
    hidden, layers, found = keys.hidden, range(keys.layers), dense_ffns(keys)
    keys.asked.add("num_experts")
    if keys.flag("enable_moe_block"):
        extras = [
            *norm("pre_feedforward_layernorm_2", hidden),
            *norm("post_feedforward_layernorm_1", hidden),
            *norm("post_feedforward_layernorm_2", hidden),
            Tensor("mlp.gate.scale", (hidden,), Role.ROUTER),
            Tensor("mlp.gate.per_expert_scale", (keys.size("num_experts"),), Role.ROUTER),
        ]
        found.append(Stack(experts(keys).extended(extras), layers))
    if input_width := keys.optional("hidden_size_per_layer_input"):
        inputs = [
            *linear("per_layer_input_gate", input_width, hidden, Role.OTHER),
            *linear("per_layer_projection", hidden, input_width, Role.OTHER),
            *norm("post_per_layer_input_norm", hidden),
        ]
        found.append(Stack(Part(inputs), layers))
    return found


def per_layer_inputs(keys: Keys) -> list[Tensor]:
    width = keys.optional("hidden_size_per_layer_input")
    if not width:
        return []
    return [
        *linear("embed_tokens_per_layer", keys.size("vocab_size_per_layer_input"), keys.layers * width, Role.LOOKUP),
        *linear("per_layer_model_projection", keys.layers * width, keys.hidden, Role.OTHER),
        *norm("per_layer_projection_norm", width),
    ]
