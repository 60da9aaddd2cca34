"""Launching speculators. A vLLM server runs the target, and numbers its layers from the embedding, so one higher."""

import json
import math
from collections.abc import Iterator

from dspark_calc.core.results import Notice
from dspark_calc.training.job import Job
from dspark_calc.training.launch import recipe
from dspark_calc.training.launch.cluster import on_each_machine, torchrun
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.text import Filled, command, to_yaml
from dspark_calc.training.machine import Nodes
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.servers import Servers
from dspark_calc.training.terms import CAPTURE_SERVER, TARGET
from dspark_calc.training.trainers.speculators import SERVER, TRAINER, WINDOW_TOKENS

_RUN, _DRAFTER = "run.yaml", "drafter.json"
_PORT = 8000
_LOCAL_SERVER = f"http://127.0.0.1:{_PORT}"
_LEARNING_RATE = 0.0003  # That of its own DSpark example: Muon takes ten times as much.
_MOST_MEMORY_SHARE = 0.9
_TRAINED_SHARE = 0.99  # It insists on a validation split.
_HOST = Setting("CAPTURE_HOST", "The address of the machine that runs the target. It must see the same files.")
_PROMPTS = Setting(
    "PROMPTS", "One of the data sets that scripts/response_regeneration/script.py knows.", "open-perfectblend"
)


def plan(run: TrainingPlan) -> LaunchPlan:
    job = run.job
    nodes, mask = job.machine.nodes, recipe.mask_token(job)
    server = Servers.of(job, run, "capture")
    apart = bool(run.capture_gpus) and not server.fit_beside_trainer(job)
    data = _PROMPTS if job.inputs.regenerate else recipe.conversations(job, "conversations")
    endpoint = Filled(_HOST, "http://", f":{_PORT}/v1") if apart else f"{_LOCAL_SERVER}/v1"
    train = command(
        *torchrun(nodes),
        ("scripts/train.py", "--config", _RUN, "--mask-token-id", mask),
        ("--data-path", recipe.in_work("data"), "--hidden-states-path", recipe.in_work("cache")),
        ("--save-path", recipe.in_work("checkpoints")),
        ("--vllm-endpoint", endpoint) if job.online else (),
    )
    return recipe.assemble(
        run,
        layer_ids=_layer_ids(job),
        settings=(
            *(data, recipe.WORK, mask),
            *([_HOST] if apart else []),
        ),
        configs=(LaunchFile(_RUN, "the run", _run_file(job)), *([] if job.inputs.start_from else [_layers(job)])),
        steps=(
            *(_regeneration(run) or [recipe.sampling(job, data)]),
            _serving(run, server, apart=apart),
            _tokenizing(job, apart=apart),
            *([] if job.online else [_capture(server)]),
            Step("Train", train, f"{on_each_machine(nodes)} {recipe.log_note(recipe.STEP_AND_LENGTH)}".strip()),
        ),
        notices=_limits(job, nodes),
    )


def _layers(job: Job) -> LaunchFile:
    window = {"use_sliding_window": True, "sliding_window": WINDOW_TOKENS}
    layers = recipe.qwen3_layers(job, "sliding_attention") | window
    return LaunchFile(_DRAFTER, "the drafter's layers", json.dumps(layers, indent=2) + "\n")


def _layer_ids(job: Job) -> tuple[int, ...]:
    return tuple(layer + 1 for layer in job.drafter.captured_layer_ids)


def _server_flags(server: Servers) -> list[tuple[str | int, ...]]:
    """Left to itself, vLLM refuses to start where the model's whole context does not fit."""
    return [
        ("--tensor-parallel-size", server.gpus_each, "--data-parallel-size", server.copies, "--port", _PORT),
        ("--max-model-len", "auto"),
    ]


def _regeneration(run: TrainingPlan) -> list[Step]:
    job = run.job
    if not job.inputs.regenerate:
        return []
    server = Servers.of(job, run, "regenerate")
    thinking = r", \"chat_template_kwargs\": {\"enable_thinking\": " + json.dumps(job.thinking) + "}}"
    regenerate = command(
        ("python", "scripts/response_regeneration/script.py", "--dataset", _PROMPTS, "--limit", job.data.samples),
        ("--outfile", recipe.in_work("answers.jsonl"), "--max-tokens", job.data.max_tokens),
        ("--sampling-params", Filled(recipe.temperature(job), r"{\"temperature\": ", thinking)),
        ("--concurrency", recipe.REQUESTS_PER_COPY * server.copies, "--resume"),
    )
    serve = command(("vllm", "serve", recipe.target_name(job)), *_server_flags(server))
    return [
        Step("Serve the target", serve, f"This needs {SERVER}. {recipe.WAIT_NOTE}"),
        Step("Regenerate the answers", regenerate, recipe.SAMPLING_NOTE),
    ]


def _serving(run: TrainingPlan, server: Servers, *, apart: bool) -> Step:
    job, shared = run.job, run.job.online and not run.capture_gpus
    first_gpu = job.inputs.count if run.capture_gpus and not apart else 0
    serve = command(
        ("python", "scripts/launch_vllm.py", recipe.target_name(job)),
        ("--target-layer-ids", *_layer_ids(job), "--hidden-states-path", recipe.in_work("staging")),
        # Without this flag, the endpoint that tokenizes the data answers 403.
        ("--", "--enable-scale-out"),
        *_server_flags(server),
        ("--gpu-memory-utilization", _shared_memory_share(run)) if shared else (),
        gpus=range(first_gpu, first_gpu + server.gpus),
    )
    where = "Run it on the capture machine. " if apart else on_each_machine(job.machine.nodes) + " " if shared else ""
    needs = f"It needs {SERVER}, in an environment of its own."
    return Step("Start the capture server", serve, f"{where}{needs} {recipe.WAIT_NOTE}".strip())


def _shared_memory_share(run: TrainingPlan) -> float:
    """The target's own part of a card that it shares with the trainer, and half of what the two leave free."""
    memory, machine = run.workings.memory, run.job.machine
    own = (memory.get(TARGET.id) + memory.get(CAPTURE_SERVER.id)) * (1 + machine.allocator_reserve)
    spare = max(machine.capacity_bytes - run.peak_memory_bytes, 0)
    return min(math.ceil(100 * (own + spare / 2) / machine.capacity_bytes) / 100, _MOST_MEMORY_SHARE)


def _tokenizing(job: Job, *, apart: bool) -> Step:
    tokenize = command(
        ("python", "scripts/prepare_data.py", "--model", recipe.target_name(job)),
        ("--data", recipe.in_work("answers.jsonl") if job.inputs.regenerate else recipe.SAMPLE),
        ("--render-endpoint", Filled(_HOST, "http://", f":{_PORT}") if apart else _LOCAL_SERVER),
        ("--output", recipe.in_work("data"), "--seq-length", job.data.max_tokens),
    )
    note = (
        "It makes a row of every assistant turn, with all that came before it. If it reports far more rows than "
        "conversations, enter that count as Samples before you go on."
    )
    return Step("Tokenize the data", tokenize, note)


def _capture(server: Servers) -> Step:
    capture = command(
        ("python", "scripts/data_generation_offline.py", "--endpoint", f"{_LOCAL_SERVER}/v1"),
        ("--preprocessed-data", recipe.in_work("data"), "--output", recipe.in_work("cache")),
        ("--concurrency", 32 * server.copies),
    )
    return Step("Build the cache", capture, "Stop the server afterwards.")


def _run_file(job: Job) -> str:
    drafter, distils = job.drafter, job.drafter.distils
    reduced = {"draft_vocab_size": drafter.draft_vocab} if drafter.draft_vocab < drafter.vocab_size else {}
    start = recipe.warm_start(job)[0] if job.inputs.start_from else None
    draft = {"from_pretrained": start} if start else {"draft_config": _DRAFTER, **reduced}
    heads = {
        "markov_rank": drafter.markov_rank,
        "markov_head_type": drafter.markov_head,
        "enable_confidence_head": drafter.confidence_head,
        "confidence_head_with_markov": recipe.confidence_reads_markov(drafter),
    }
    values = {
        "speculator_type": drafter.method.id,
        "verifier": {"verifier_name_or_path": recipe.target_name(job)},
        "draft": {**draft, "target_layer_ids": _layer_ids(job)},
        "dflash": {"block_size": TRAINER.block(job)},
        **({"dspark": heads} if distils else {}),
        "data": {
            "total_seq_len": job.data.max_tokens,
            "max_anchors": job.inputs.anchors,
            "train_data_ratio": _TRAINED_SHARE,
        },
        "generation": {"on_missing": "generate", "on_generate": "delete"} if job.online else {"on_missing": "raise"},
        "loss": {"loss_fn": json.dumps({"ce": 0.1, "tv": 0.9}) if distils else "ce"},
        "optimizer": {"lr": _LEARNING_RATE},
        "trainer": {"epochs": job.data.epochs},
    }
    return f"# The command adds the values from settings.sh.\n{to_yaml({'train': values})}"


def _limits(job: Job, nodes: Nodes) -> Iterator[Notice]:
    if not job.online and nodes.machines > 1:
        wording = (
            "These commands build the cache on one machine. To use them all, start a server on each and add "
            "--world-size and --rank to the cache command."
        )
        yield Notice("captures_on_one_machine", "note", wording)
    if job.inputs.regenerate:
        wording = "speculators regenerates only the public data sets that it lists. For your own, add it to that list."
        yield Notice("regenerates_listed_data", "note", wording)
