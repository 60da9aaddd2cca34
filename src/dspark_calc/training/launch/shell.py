"""Shell commands for a run's machines, and YAML, written so that every value stays a value."""

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dspark_calc.training.launch.model import Setting
from dspark_calc.training.machine import Nodes

MASTER_ADDR = Setting("MASTER_ADDR", "The address of machine 0, as the others reach it.")
NODE_RANK = Setting("NODE_RANK", "This machine's number, from 0. It differs on each machine.")
MASTER_PORT = 29500


class Filled(NamedTuple):
    """One shell word: a setting's value between two fixed texts of our own."""

    setting: Setting
    before: str = ""
    after: str = ""


class Expanded(NamedTuple):
    """Our own text, quotes included, that the shell expands."""

    text: str


Word = str | int | float | Setting | Filled | Expanded


def command(*lines: Sequence[Word], gpus: range | None = None) -> str:
    """One command over several lines, on the given GPUs of its machine."""
    texts = [" ".join(map(shell_word, line)) for line in lines if line]
    visible = [] if gpus is None else [f"CUDA_VISIBLE_DEVICES={','.join(map(str, gpus))}"]
    return " ".join([*visible, " \\\n  ".join(texts)])


def shell_word(word: Word) -> str:
    if isinstance(word, Expanded):
        return word.text
    if isinstance(word, Setting):
        word = Filled(word)
    if isinstance(word, Filled):
        return f'"{word.before}${{{word.setting.name}:?}}{word.after}"'
    return shlex.quote(str(word))


def to_yaml(values: Mapping[str, object], indent: str = "") -> str:
    """Nested mappings as blocks, and all else as JSON, which YAML reads too."""
    return "".join(
        f"{indent}{key}:\n{to_yaml(value, indent + '  ')}"
        if isinstance(value, Mapping)
        else f"{indent}{key}: {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in values.items()
    )


def machine_settings(nodes: Nodes) -> tuple[Setting, ...]:
    return (MASTER_ADDR, NODE_RANK) if nodes.machines > 1 else ()


def on_each_machine(nodes: Nodes) -> str:
    if nodes.machines == 1:
        return ""
    return f"Run it on each of the {nodes.machines} machines. They must all see the same files."


def torchrun(nodes: Nodes) -> list[Sequence[Word]]:
    if nodes.machines == 1:
        return [("torchrun", "--standalone", "--nproc_per_node", nodes.gpus_each)]
    return [
        ("torchrun", "--nnodes", nodes.machines, "--nproc_per_node", nodes.gpus_each, "--node_rank", NODE_RANK),
        ("--master_addr", MASTER_ADDR, "--master_port", MASTER_PORT),
    ]
