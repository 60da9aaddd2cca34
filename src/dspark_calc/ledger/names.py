"""What a tensor's name says: its block, its pattern, its component, and whether it is a drafter's."""

import re
from functools import lru_cache

from dspark_calc.core.tensors import Role

OUTSIDE_BLOCKS = "outside the blocks"
DRAFTER_MODULE = re.compile(
    r"\n(?:model\.|language_model\.){0,2}(?:(?P<block>mtp|dspark|drafter|draft_model)|markov_head|confidence_head)\..*"
)
"""A drafter's tensor inside its target's checkpoint. It starts at a line break, to search many names at once."""

# The first that matches wins.
_ROLES = {
    Role.MARKOV: r"markov",
    Role.CONFIDENCE: r"confidence",
    Role.NORM: r"norm|(^|\.)ln(_\w+)?\.",
    Role.FUSION: r"(^|\.)(main_proj|eh_proj|e_proj|h_proj)\.|^((model|mtp|dspark|drafter|draft_model)\.)?fc\.",
    Role.OTHER: r"(^|\.)(hc_|\w+_hc\.)",
    Role.LOOKUP: r"(^|\.)(wpe|t2d|d2t|tid2eid)(\.|$)|position_embed|pos_embed|embed_tokens_per_layer",
    Role.SHARED_EXPERTS: r"shared_(expert|mlp)",
    Role.ROUTED_EXPERTS: r"experts\.|switch_mlp\.|\.mlp[12]_(weight|bias)",
    Role.ROUTER: r"\.(gate|router)\.",
    Role.EMBEDDING: r"(^|\.)(embed_tokens|embed|embed_in|embeddings?|tok_embeddings|word_embeddings|wte)\.weight$",
    Role.OUTPUT_HEAD: r"(lm_head|(^|\.)head|^output|output_layer|embed_out|unembedding)\.weight$",
    Role.RECURRENT: r"linear_attn|mamba|\.conv\.|mixer\.(in_proj|out_proj|conv1d|A_log|D$|dt_bias)",
    Role.ATTENTION: r"attn|attention|\.[qkvo]_proj\.",
    Role.FFN: r"mlp|ffn|feed_forward|\.(up|down|gate)_proj\.|\.fc[12]\.",
}
_ROLE_PATTERNS = [(role, re.compile(pattern, re.IGNORECASE)) for role, pattern in _ROLES.items()]


def pattern_and_block(name: str) -> tuple[str, str]:
    """The name with N for each index, and the name up to its first index, such as mtp.1.

    So a block needs no tensor of its own kind to be found.
    """
    pattern, block = name.split("."), OUTSIDE_BLOCKS
    for position, part in enumerate(pattern):
        if part.isdecimal():
            if block is OUTSIDE_BLOCKS:
                block = ".".join(pattern[: position + 1])
            pattern[position] = "N"
    return ".".join(pattern), block


@lru_cache(maxsize=4096)
def role_of(pattern: str) -> Role:
    return next((role for role, expression in _ROLE_PATTERNS if expression.search(pattern)), Role.OTHER)


def natural_order(name: str) -> list[str]:
    """Puts layers.2 before layers.10."""
    return [part.zfill(12) if part.isdigit() else part for part in name.split(".")]
