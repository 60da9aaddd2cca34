"""Launching speculators. A vLLM server runs the target, and numbers its layers from the embedding, so one higher."""

import json
import math

from dspark_calc.training.job import Job
from dspark_calc.training.launch import steps
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.shell import Filled, command, on_each_machine, to_yaml, torchrun
from dspark_calc.training.launch.steps import Servers
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.terms import CAPTURE_SERVER, TARGET
from dspark_calc.training.trainers.speculators import SERVER, TRAINER, WINDOW_TOKENS

_RUN, _DRAFTER, _SCRIPT = "run.yaml", "drafter.json", "regenerate.py"
_PORT = 8000
_LOCAL_SERVER = f"http://127.0.0.1:{_PORT}"
_LEARNING_RATE = 0.0003  # That of its own DSpark example: Muon takes ten times as much.
_MOST_MEMORY_SHARE = 0.9
_TRAINED_SHARE = 0.99  # It insists on a validation split.
_HOST = Setting("CAPTURE_HOST", "The address of the machine that runs the target. It must see the same files.")
_REGENERATE = """\
# Has the target answer each conversation anew. speculators' own script takes only the public sets that it lists.
import json, sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

server, source, answers, temperature, thinking, max_tokens, concurrency = sys.argv[1:]
model = json.load(urlopen(f"{server}/v1/models"))["data"][0]["id"]
options = {"model": model, "temperature": float(temperature), "max_tokens": int(max_tokens)}
options["chat_template_kwargs"] = {"enable_thinking": thinking == "on"}


def answered(line):
    chat = []
    for turn in json.loads(line)["conversations"]:
        if turn["role"] != "assistant":
            chat.append(turn)
        if turn["role"] == "user":
            body = json.dumps({**options, "messages": chat}).encode()
            try:
                reply = urlopen(Request(f"{server}/v1/chat/completions", body, {"Content-Type": "application/json"}))
            except HTTPError as error:
                print("Left out a conversation:", error.read().decode(), file=sys.stderr)
                return ""
            chat.append({"role": "assistant", "content": json.load(reply)["choices"][0]["message"]["content"]})
    return json.dumps({"conversations": chat}) + "\\n"


with open(source, encoding="utf-8") as lines, open(answers, "w") as out, ThreadPoolExecutor(int(concurrency)) as pool:
    out.writelines(pool.map(answered, lines))
"""


def plan(run: TrainingPlan) -> LaunchPlan:
    job = run.job
    nodes, mask = job.machine.nodes, steps.mask_token(job)
    server = Servers.of(job, run, "capture")
    apart = bool(run.capture_gpus) and not server.fit_beside_trainer(job)
    data = steps.conversations(job, "conversations")
    endpoint = Filled(_HOST, "http://", f":{_PORT}/v1") if apart else f"{_LOCAL_SERVER}/v1"
    train = command(
        *torchrun(nodes),
        ("scripts/train.py", "--config", _RUN, "--mask-token-id", mask),
        steps.blank_target(job, "--verifier-name-or-path"),
        () if steps.layer_ids(job) else ("--target-layer-ids", *steps.layer_words(job)),
        ("--data-path", steps.in_work("data"), "--hidden-states-path", steps.in_work("cache")),
        ("--save-path", steps.in_work("checkpoints")),
        ("--vllm-endpoint", endpoint) if job.online else (),
    )
    return steps.assemble(
        run,
        layer_ids=steps.layer_ids(job, first=1),
        settings=(
            *(data, steps.WORK, mask),
            *([_HOST] if apart else []),
            *steps.layer_settings(job, "aux_hidden_state_layer_ids"),
        ),
        configs=(
            LaunchFile(_RUN, "the run", _run_file(job)),
            *([] if job.inputs.start_from else [_layers(job)]),
            *([LaunchFile(_SCRIPT, "the new answers", _REGENERATE)] if job.inputs.regenerate else []),
        ),
        steps=(
            steps.sampling(job, data),
            *_regeneration(run),
            _serving(run, server, apart=apart),
            _tokenizing(job, apart=apart),
            *([] if job.online else [_capture(server)]),
            Step("Train", train, f"{on_each_machine(nodes)} {steps.LOG_NOTE}".strip()),
            steps.evaluation(job, steps.in_work(f"checkpoints/{job.data.epochs - 1}")),
        ),
    )


def _layers(job: Job) -> LaunchFile:
    window = {"use_sliding_window": True, "sliding_window": WINDOW_TOKENS}
    layers = steps.qwen3_layers(job, "sliding_attention") | window
    return LaunchFile(_DRAFTER, "the drafter's layers", json.dumps(layers, indent=2) + "\n")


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
    regenerate = command(
        ("python", _SCRIPT, _LOCAL_SERVER, steps.SAMPLE, steps.in_work("answers.jsonl"), steps.temperature(job)),
        ("on" if job.thinking else "off", job.data.max_tokens, steps.batch_of(run, "regenerate") * server.copies),
    )
    serve = command(("vllm", "serve", steps.target(job)), *_server_flags(server))
    return [
        Step("Serve the target", serve, f"This needs {SERVER}. {steps.WAIT_NOTE}"),
        Step(
            "Regenerate the answers",
            regenerate,
            f"Add any other sampling options to {_SCRIPT}. Stop the server afterwards.",
        ),
    ]


def _serving(run: TrainingPlan, server: Servers, *, apart: bool) -> Step:
    job, shared = run.job, run.job.online and not run.capture_gpus
    first_gpu = job.inputs.count if run.capture_gpus and not apart else 0
    serve = command(
        ("python", "scripts/launch_vllm.py", steps.target(job)),
        ("--target-layer-ids", *steps.layer_words(job, first=1), "--hidden-states-path", steps.in_work("staging")),
        # Without this flag, the endpoint that tokenizes the data answers 403.
        ("--", "--enable-scale-out"),
        *_server_flags(server),
        ("--gpu-memory-utilization", _shared_memory_share(run)) if shared else (),
        gpus=range(first_gpu, first_gpu + server.gpus),
    )
    where = "Run it on the capture machine. " if apart else on_each_machine(job.machine.nodes) + " " if shared else ""
    needs = f"It needs {SERVER}, in an environment of its own."
    return Step("Start the capture server", serve, f"{where}{needs} {steps.WAIT_NOTE}".strip())


def _shared_memory_share(run: TrainingPlan) -> float:
    """The target's own part of a card that it shares with the trainer, and half of what the two leave free."""
    memory, machine = run.workings.memory, run.job.machine
    own = (memory.get(TARGET.id) + memory.get(CAPTURE_SERVER.id)) * (1 + machine.allocator_reserve)
    spare = max(machine.capacity_bytes - run.peak_memory_bytes, 0)
    return min(math.ceil(100 * (own + spare / 2) / machine.capacity_bytes) / 100, _MOST_MEMORY_SHARE)


def _tokenizing(job: Job, *, apart: bool) -> Step:
    tokenize = command(
        ("python", "scripts/prepare_data.py", "--model", steps.target(job)),
        ("--data", steps.in_work("answers.jsonl") if job.inputs.regenerate else steps.SAMPLE),
        ("--render-endpoint", Filled(_HOST, "http://", f":{_PORT}") if apart else _LOCAL_SERVER),
        ("--output", steps.in_work("data"), "--seq-length", job.data.max_tokens),
    )
    note = (
        "It makes a row of every assistant turn, with all that came before it. If it reports far more rows than "
        "conversations, enter that count as Samples before you go on."
    )
    return Step("Tokenize the data", tokenize, note)


def _capture(server: Servers) -> Step:
    capture = command(
        ("python", "scripts/data_generation_offline.py", "--endpoint", f"{_LOCAL_SERVER}/v1"),
        ("--preprocessed-data", steps.in_work("data"), "--output", steps.in_work("cache")),
        ("--concurrency", 32 * server.copies),
    )
    return Step("Build the cache", capture, "Stop the server afterwards.")


def _run_file(job: Job) -> str:
    drafter, distils = job.drafter, job.drafter.distils
    reduced = {"draft_vocab_size": drafter.draft_vocab} if drafter.draft_vocab < drafter.vocab_size else {}
    start = steps.warm_start(job)[0] if job.inputs.start_from else None
    draft: dict[str, object] = {"from_pretrained": start} if start else {"draft_config": _DRAFTER, **reduced}
    heads = {
        "markov_rank": drafter.markov_rank,
        "markov_head_type": drafter.markov_head,
        "enable_confidence_head": drafter.confidence_head,
        "confidence_head_with_markov": steps.confidence_reads_markov(drafter),
    }
    values = {
        "speculator_type": drafter.method.id,
        "verifier": {"verifier_name_or_path": steps.target_name(job)},
        "draft": draft | ({"target_layer_ids": ids} if (ids := steps.layer_ids(job, first=1)) else {}),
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
