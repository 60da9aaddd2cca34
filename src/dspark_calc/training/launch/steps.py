"""What the trainers' launches share: the paper's recipe, the settings, and the steps before and after training."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.results import Notice
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.scenario.document import to_document
from dspark_calc.training.estimate import Estimate, StageName
from dspark_calc.training.job import Job
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.shell import Expanded, Filled, Word, command, machine_settings
from dspark_calc.training.pipeline import EVALUATION_MINUTES
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.trainers import TRAINERS

LEARNING_RATE = 0.0006
WARMUP_SHARE = 0.04
LOSS_DECAY_GAMMA = 4.0
FROM_SETTINGS = "set-by-the-command"
SGLANG_PORT = 30000
SGLANG_ADDRESS = f"127.0.0.1:{SGLANG_PORT}"
WAIT_NOTE = "Leave it running in a shell of its own, and go on when it is ready."
LOG_NOTE = "Paste a few of its progress lines into “Trainer log” for a closer time and cost."
SAMPLING_NOTE = "Add any other sampling flags that you will serve the target with. Stop the server afterwards."

WORK = Setting(
    "WORK", "An existing, empty folder for all that the steps make, any cache included. A pilot needs its own."
)
_TARGET = Setting("TARGET", "Your own model in the transformers format: its folder, or its id on the hub.")
_LAYER_IDS = "LAYER_IDS"
_SCENARIO = "serving.json"
_SERVED = ("engine", "device", "count", "split", "weight_format", "target_bits", "workload", "temperature", "thinking")
_HELD_OUT_SAMPLES = 100
_TEMPERATURE = Setting("TEMPERATURE", "The sampling temperature that the target will be served with.")

# From the trainers' own configs, by family and vocabulary size.
_MASK_TOKENS = {
    ("qwen3", 151_936): 151_669,
    ("qwen3_moe", 151_936): 151_669,
    ("gemma4", 262_144): 4,
    ("gemma4_unified", 262_144): 4,
    ("qwen3_5", 248_320): 248_070,
}
_ROPE_THETA = 1_000_000
_POSITIONS = 40_960


class Servers(NamedTuple):
    """The target on one machine: so many copies, each split over so many GPUs."""

    copies: int
    gpus_each: int

    @classmethod
    def of(cls, job: Job, estimate: Estimate, name: StageName) -> "Servers":
        """As much of a stage as one machine holds. A target with no stage of its own shares the training GPUs."""
        stage, most = estimate.stage(name) or estimate.stage("train"), job.machine.device.gpus_per_machine
        assert stage
        each = min(stage.gpus_per_target or 1, most)
        machine_gpus = min(stage.gpus, most) if stage.alongside else job.machine.nodes.gpus_each
        return cls(max(machine_gpus // each, 1), each)

    @property
    def gpus(self) -> int:
        return self.copies * self.gpus_each

    def fit_beside_trainer(self, job: Job) -> bool:
        return job.inputs.count + self.gpus <= job.machine.device.gpus_per_machine


def target(job: Job) -> str | Setting:
    """The user's own model. A fine-tune that still has its base's name is a blank, or the base would be trained on."""
    inputs = job.scenario.target
    is_base = inputs.relation != "same" and (inputs.name in PRESETS or inputs.name == inputs.base)
    name = inputs.path or ("" if is_base or "/" not in inputs.name else inputs.name)
    # Quoting is not enough for every name: parsers take a leading dash for a flag, and Automodel expands a $.
    usable = name.isprintable() and not name.startswith("-") and "$" not in name and "gguf" not in name.lower()
    return name if name and usable else _TARGET


def target_name(job: Job) -> str:
    """For a config file. Where it is a blank, the command overrides it with `blank_target`."""
    name = target(job)
    return name if isinstance(name, str) else FROM_SETTINGS


def blank_target(job: Job, *flag: str, before: str = "") -> tuple[Word, ...]:
    return () if isinstance(target(job), str) else (*flag, Filled(_TARGET, before))


def layer_ids(job: Job, *, first: int = 0) -> tuple[int, ...]:
    """As a trainer numbers them that calls the first layer `first`. Empty where a warm start's own are unknown."""
    return tuple(layer + first for layer in job.drafter.captured_layer_ids or ())


def layer_words(job: Job, *, first: int = 0) -> tuple[Word, ...]:
    return layer_ids(job, first=first) or (Expanded(f"${{{_LAYER_IDS}:?}}"),)


def layer_settings(job: Job, key: str) -> list[Setting]:
    if layer_ids(job):
        return []
    meaning = f"The {key} in the config.json of {warm_start(job)[0]}, unchanged and with spaces between them."
    return [Setting(_LAYER_IDS, meaning)]


def warm_start(job: Job) -> tuple[str, ...]:
    """The hub id to start from, and the flag for the revision whose shape the plan has."""
    listing = LISTINGS[job.inputs.start_from or ""]
    return (listing.id.partition("@")[0], *(("--revision", listing.revision) if listing.revision else ()))


def mask_token(job: Job) -> Setting:
    if job.inputs.start_from:
        return Setting("MASK_TOKEN_ID", f"The mask_token_id in the config.json of {warm_start(job)[0]}.")
    known = _MASK_TOKENS.get((job.target.family, job.target.vocab_size), "")
    meaning = f"A token id below {job.target.vocab_size} that no text uses. It fills the positions to be drafted."
    return Setting("MASK_TOKEN_ID", meaning, str(known))


def thinking_mode(job: Job) -> str:
    return "with thinking" if job.thinking else "without thinking"


def conversations(job: Job, column: str) -> Setting:
    own = f"The answers should be the target's own, written {thinking_mode(job)}."
    rows = f'A JSONL file of your conversations, each with a "{column}" list of role and content.'
    return Setting("DATA", f"{rows} {'Their answers will be replaced.' if job.inputs.regenerate else own}")


def sampling(job: Job, data: Setting) -> Step:
    """The trainers' own limits are missing, or count turns or usable rows, so the file itself is cut."""
    held_out = min(_HELD_OUT_SAMPLES, math.ceil(job.data.samples / 10))
    commands = (
        command(("shuf", "-n", held_out, "-o", _HELD_OUT, "--", data)),
        command(
            ("grep", "-vxFf", _HELD_OUT, "--", data, Expanded("|")), ("shuf", "-n", job.data.samples, "-o", SAMPLE)
        ),
    )
    note = f"A random sample, so that the run stays the size that was planned. Another {held_out} are held out."
    return Step(f"Take {job.data.samples:,} conversations", " &&\n".join(commands), note)


def evaluation(job: Job, checkpoint: Word) -> Step:
    """In an engine and on prompts that it has not seen, which a trainer's own figures are not."""
    trial = command(
        ("dspark-calc", "trial", "--scenario", _SCENARIO, *blank_target(job, "--set", before="target.path=")),
        ("--checkpoint", checkpoint, "--prompts", _HELD_OUT, "--minutes", EVALUATION_MINUTES),
        ("--set", f"serving.draft_tokens={job.drafter.block_size}"),
    )
    note = (
        "It serves the new drafter on your held-out conversations, and needs this calculator and your serving engine. "
        f"After a pilot, enter the drafter's accepted length at k = {job.drafter.block_size} under Pilot."
    )
    return Step("Measure the accepted length", trial, note)


def temperature(job: Job) -> Setting:
    return replace(_TEMPERATURE, value=f"{job.scenario.serving.temperature:g}")


def in_work(name: str, before: str = "") -> Filled:
    return Filled(WORK, before, f"/{name}")


SAMPLE, _HELD_OUT = in_work("conversations.jsonl"), in_work("held-out.jsonl")


def batch_of(run: TrainingPlan, name: StageName) -> int:
    stage = run.stage(name)
    return (stage and stage.batch) or 1


def confidence_reads_markov(drafter: Drafter) -> bool:
    return bool(drafter.markov_rank and drafter.confidence_head)


def loss_weights(drafter: Drafter) -> dict[str, float]:
    return {
        "ce_loss_alpha": 0.1 if drafter.distils else 1.0,
        "l1_loss_alpha": 0.9 if drafter.distils else 0.0,
        "confidence_head_alpha": float(drafter.confidence_head),
    }


def accumulation_steps(job: Job) -> int:
    return round(job.accumulation().value)


def qwen3_layers(job: Job, layer_type: str) -> dict[str, object]:
    """The drafter's shape as a Qwen3 config. It learns with its own rotary base, so that need not be the target's."""
    drafter = job.drafter
    return {
        "model_type": "qwen3",
        "vocab_size": drafter.vocab_size,
        "hidden_size": drafter.hidden_size,
        "intermediate_size": drafter.ffn_width,
        "num_attention_heads": drafter.heads,
        "num_key_value_heads": drafter.kv_heads,
        "head_dim": drafter.head_dim,
        "attention_bias": drafter.attention_bias,
        "num_hidden_layers": drafter.layers,
        "layer_types": [layer_type] * drafter.layers,
        "max_position_embeddings": max(_POSITIONS, job.data.max_tokens + drafter.block_size + 1),
        "rope_theta": _ROPE_THETA,
        "tie_word_embeddings": False,
    }


def regeneration_with_sglang(run: TrainingPlan, *lines: Sequence[Word], parses_thoughts: bool = False) -> list[Step]:
    """Start a server, then run the trainer's own script, whose first lines are given, against it."""
    job = run.job
    if not job.inputs.regenerate:
        return []
    servers = Servers.of(job, run, "regenerate")
    serve = command(
        ("python", "-m", "sglang.launch_server", "--model-path", target(job)),
        ("--tp-size", servers.gpus_each, "--dp-size", servers.copies, "--port", SGLANG_PORT),
        ("--reasoning-parser", "auto") if parses_thoughts else (),
    )
    options = (
        "--temperature",
        temperature(job),
        "--concurrency",
        batch_of(run, "regenerate") * servers.copies,
        "--resume",
    )
    # Those scripts can save a thought or forbid one, but not ask for one.
    check = " The script leaves thinking to the chat template: check that it is on." if parses_thoughts else ""
    return [
        Step("Serve the target", serve, f"This needs SGLang. {WAIT_NOTE}"),
        Step("Regenerate the answers", command(*lines, ("--model", target(job)), options), SAMPLING_NOTE + check),
    ]


def assemble(
    run: TrainingPlan,
    *,
    layer_ids: tuple[int, ...],
    settings: Iterable[Setting],
    configs: Iterable[LaunchFile],
    steps: Iterable[Step],
) -> LaunchPlan:
    job, card = run.job, TRAINERS[run.trainer].card
    return LaunchPlan(
        repository=card.repository,
        commit=card.commit,
        layer_ids=layer_ids,
        settings=(
            *([] if isinstance(target(job), str) else [_TARGET]),
            *settings,
            *([temperature(job)] if job.inputs.regenerate else []),
            *machine_settings(job.machine.nodes),
        ),
        configs=(*configs, LaunchFile(_SCENARIO, "how it will be served, for the last step", _served(job))),
        steps=tuple(steps),
        notices=(
            *(notice for notice in run.notices if notice.level == "problem" or notice.code in run.doubts),
            *_one_machine_notices(run),
        ),
    )


def _served(job: Job) -> str:
    """A scenario file with the target and the server alone."""
    document = to_document(job.scenario)
    serving = {name: value for name, value in document["serving"].items() if name in _SERVED}
    return json.dumps({"version": document["version"], "target": document["target"], "serving": serving}) + "\n"


def _one_machine_notices(run: TrainingPlan) -> Iterator[Notice]:
    most, by_server = run.job.machine.device.gpus_per_machine, TRAINERS[run.trainer].captures_on_one_machine
    for stage in run.stages:
        served = stage.name == "regenerate" or stage.alongside or (stage.name == "capture" and by_server)
        if served and stage.gpus > most >= (stage.gpus_per_target or 1):
            wording = "The plan has {gpus_count} GPUs to {work}, and these commands use one machine. Add more servers."
            facts: dict[str, float | str] = {"work": stage.name, "gpus_count": stage.gpus}
            yield Notice(f"{stage.name}_on_one_machine", "note", wording, facts)
