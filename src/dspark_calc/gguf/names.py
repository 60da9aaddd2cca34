"""What the name of a GGUF's tensor says: its block, its role, and the name that transformers gives it."""

import re
from functools import lru_cache

from dspark_calc.core.tensors import Role

_BLOCK = re.compile(r"blk\.([0-9]{1,6})\.(.+)")
# The first that matches the start of the name wins.
_ROLES = {
    Role.MARKOV: r"markov",
    Role.CONFIDENCE: r"conf_proj",
    Role.NORM: r".*norm",
    Role.FUSION: r"fc\.|nextn\.eh_proj",
    Role.LOOKUP: r"position_embd|per_layer_token_embd|engram_embd|d2t|t2d|.*tid2eid",
    Role.EMBEDDING: r"token_embd\.|nextn\.embed_tokens",
    Role.OUTPUT_HEAD: r"output\.|nextn\.shared_head_head",
    Role.ROUTER: r"ffn_gate_inp|exp_probs_b",
    Role.SHARED_EXPERTS: r"ffn_\w+_shexp",
    Role.ROUTED_EXPERTS: r"ffn_\w+_exps|ffn_(gate|up|down)\.\d",
    Role.RECURRENT: r"ssm_|shortconv|time_mix",
    Role.ATTENTION: r"attn_|indexer",
    Role.FFN: r"ffn_|channel_mix",
}
_ROLE_PATTERNS = [(role, re.compile(pattern)) for role, pattern in _ROLES.items()]
_USUAL_MODULES = {
    "token_embd": "embed_tokens",
    "output": "lm_head",
    "output_norm": "norm",
    "enc.output_norm": "hidden_norm",
    "conf_proj": "confidence_head.proj",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    "attn_kv_a_mqa": "self_attn.kv_a_proj_with_mqa",
    "ffn_gate_inp": "mlp.gate",
    **{f"markov_{table}": f"markov_head.markov_{table}" for table in ("w1", "w2")},
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in ("q", "k", "v", "kv", "q_a", "q_b", "kv_b")},
    **{f"attn_{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
    **{f"ffn_{part}_exps": f"mlp.experts.E.{part}_proj" for part in ("gate", "up", "down", "gate_up")},
    **{f"ffn_{part}_shexp": f"mlp.shared_experts.{part}_proj" for part in ("gate", "up", "down")},
}


def block_and_rest(name: str) -> tuple[int | None, str]:
    """3 and attn_q.weight for blk.3.attn_q.weight. A tensor outside the blocks has None."""
    match = _BLOCK.fullmatch(name)
    return (int(match[1]), match[2]) if match else (None, name)


@lru_cache(maxsize=1024)
def role_in_block(rest: str) -> Role:
    return next((role for role, pattern in _ROLE_PATTERNS if pattern.match(rest)), Role.OTHER)


def usual_name(rest: str) -> str:
    """As in a Llama checkpoint, for the tensors that one has."""
    module, dot, leaf = rest.rpartition(".")
    return _USUAL_MODULES.get(module, module) + dot + leaf
