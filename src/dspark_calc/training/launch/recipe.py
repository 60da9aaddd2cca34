"""What the trainers' launches share: the paper's recipe, the target's name and the settings that each asks for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dspark_calc.core.results import Notice
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.training.job import Job
from dspark_calc.training.launch.cluster import machine_settings
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.text import Filled, Word, command
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.servers import Servers
from dspark_calc.training.trainers import TRAINERS

LEARNING_RATE = 0.0006
WARMUP_SHARE = 0.04
LOSS_DECAY_GAMMA = 4.0
UNNAMED_TARGET = "YOUR_MODEL"
SGLANG_PORT = 30000
SGLANG_ADDRESS = f"127.0.0.1:{SGLANG_PORT}"
REQUESTS_PER_COPY = 64
WAIT_NOTE = "Leave it running in a shell of its own, and go on when it is ready."
STEP_AND_LENGTH = "the step time and the accepted length"
SAMPLING_NOTE = "Add any other sampling flags that you will serve the target with. Stop the server afterwards."

WORK = Setting(
    "WORK", "An existing, empty folder for all that the steps make, any cache included. A pilot needs its own."
)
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


def target_name(job: Job) -> str:
    """Quoting is not enough for every name: parsers take a leading dash for a flag, and Automodel expands a $."""
    name = job.target.name
    usable = name and name.isprintable() and not name.startswith("-") and "$" not in name
    return name if usable else UNNAMED_TARGET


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
    rows = (
        f'A JSONL file of at least {job.data.samples} conversations, each with a "{column}" list of role and content.'
    )
    return Setting("DATA", f"{rows} {'Their answers will be replaced.' if job.inputs.regenerate else own}")


def sampling(job: Job, data: Setting) -> Step:
    """The trainers' own limits are missing, or count turns or usable rows, so the file itself is cut."""
    note = "A random sample, so that the cache and the run stay the size that was planned."
    pick = command(("shuf", "-n", job.data.samples, "-o", SAMPLE, "--", data))
    return Step(f"Take {job.data.samples:,} conversations", pick, note)


def temperature(job: Job) -> Setting:
    return replace(_TEMPERATURE, value=f"{job.scenario.serving.temperature:g}")


def in_work(name: str, before: str = "") -> Filled:
    return Filled(WORK, before, f"/{name}")


SAMPLE = in_work("conversations.jsonl")


def capture_batch(run: TrainingPlan) -> int:
    stage = run.stage("capture")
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
        ("python", "-m", "sglang.launch_server", "--model-path", target_name(job)),
        ("--tp-size", servers.gpus_each, "--dp-size", servers.copies, "--port", SGLANG_PORT),
        ("--reasoning-parser", "auto") if parses_thoughts else (),
    )
    options = ("--temperature", temperature(job), "--concurrency", REQUESTS_PER_COPY * servers.copies, "--resume")
    # Those scripts can save a thought or forbid one, but not ask for one.
    check = " The script leaves thinking to the chat template: check that it is on." if parses_thoughts else ""
    return [
        Step("Serve the target", serve, f"This needs SGLang. {WAIT_NOTE}"),
        Step("Regenerate the answers", command(*lines, ("--model", target_name(job)), options), SAMPLING_NOTE + check),
    ]


def log_note(what: str) -> str:
    return f"Paste its last lines into “Trainer log” for {what}."


def assemble(
    run: TrainingPlan,
    *,
    layer_ids: tuple[int, ...],
    settings: Iterable[Setting],
    configs: Iterable[LaunchFile],
    steps: Iterable[Step],
    notices: Iterable[Notice] = (),
) -> LaunchPlan:
    """`notices` are those about the commands alone. What bears on the plan belongs in the trainer's own."""
    job, trainer = run.job, TRAINERS[run.trainer]
    own = {notice.code for notice in trainer.notices(job, run)}
    of_plan = (notice for notice in run.notices if notice.code in own or notice.level == "problem")
    return LaunchPlan(
        repository=trainer.card.repository,
        commit=trainer.card.commit,
        layer_ids=layer_ids,
        settings=(
            *settings,
            *([temperature(job)] if job.inputs.regenerate else []),
            *machine_settings(job.machine.nodes),
        ),
        configs=tuple(configs),
        steps=tuple(steps),
        notices=(*of_plan, *_command_notices(run), *notices),
    )


def _command_notices(run: TrainingPlan) -> Iterator[Notice]:
    job = run.job
    if "/" not in target_name(job):
        wording = "The commands load the target as “{name}”, which is no hub id or path. Set the target's name to one."
        yield Notice("target_name", "warning", wording, {"name": target_name(job)})
    for stage in run.stages:
        served = stage.name == "regenerate" or stage.alongside
        if served and stage.gpus > job.machine.gpus_per_machine >= (stage.gpus_per_target or 1):
            wording = "The plan has {gpus_count} GPUs to {work}, and these commands use one machine. Add more servers."
            facts: dict[str, float | str] = {"work": stage.name, "gpus_count": stage.gpus}
            yield Notice(f"{stage.name}_on_one_machine", "note", wording, facts)
