"""Launching SpecForge: one run file, the drafter's shape in another, and SGLang for the target."""

import json
from collections.abc import Iterator, Sequence

from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.training.job import Job
from dspark_calc.training.launch import steps
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.shell import (
    MASTER_ADDR,
    NODE_RANK,
    Filled,
    Word,
    command,
    on_each_machine,
    to_yaml,
    torchrun,
)
from dspark_calc.training.launch.steps import Servers
from dspark_calc.training.machine import Nodes
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.trainers.specforge import TRAINER, needs_hook_patch
from dspark_calc.training.trainers.specforge.online import OnlineCapture, memory_share

_RUN, _DRAFTER, _START = "run.yaml", "drafter.json", "warm-start"
_TEMPLATES = {"qwen3": "qwen", "qwen3_moe": "qwen", "qwen3_5": "qwen3.5", "qwen3_5_moe": "qwen3.5"}
_THINKING_TEMPLATES = {"qwen3": "qwen3-thinking", "qwen3_moe": "qwen3-thinking"}
_HOOKS = "specforge/offline_capture/sglang_backend/capture.py"
_PLAIN_EMBEDDING = ("qwen3", "qwen3_moe", "llama", "mistral", "gpt_oss", "deepseek_v3", "glm_moe_dsa")


def plan(run: TrainingPlan) -> LaunchPlan:
    job = run.job
    nodes, data, mask = job.machine.nodes, steps.conversations(job, "conversations"), steps.mask_token(job)
    answers = steps.in_work("answers.jsonl") if job.inputs.regenerate else steps.SAMPLE
    template, embedding, head = _target_settings(job)
    online = OnlineCapture(job, Servers.of(job, run, "capture")) if job.online else None
    overrides: list[Word] = [
        *steps.blank_target(job, before="model.target_model_path="),
        Filled(mask, "model.mask_token_id="),
        Filled(embedding, "model.embedding_key="),
        Filled(head, "model.lm_head_key="),
        Filled(template, "data.chat_template="),
        answers._replace(before="data.train_data_path=")
        if online
        else steps.in_work("cache", "data.hidden_states_path="),
        steps.in_work("checkpoints", "output_dir="),
        *([Filled(MASTER_ADDR, "deployment.trainer.master_addr=")] if nodes.machines > 1 else []),
        *(online.overrides() if online else []),
    ]
    drafter = LaunchFile(_DRAFTER, "the drafter", json.dumps(_drafter(job), indent=2) + "\n")
    return steps.assemble(
        run,
        layer_ids=steps.layer_ids(job),
        settings=(
            *(data, steps.WORK, mask, template, embedding, head),
            *(online.settings() if online else ()),
        ),
        configs=(
            LaunchFile(_RUN, "the run", _run_file(job, nodes, online)),
            *([] if _has_own_config(job) else [drafter]),
        ),
        steps=(
            steps.sampling(job, data),
            *_preparation(job),
            *_regeneration(run),
            *(online.server_steps(_strategy(job)) if online else [_capture(run, nodes, answers, template)]),
            *_training(job, overrides),
            _export(job, embedding),
            steps.evaluation(job, steps.in_work("drafter")),
        ),
    )


def _target_settings(job: Job) -> tuple[Setting, Setting, Setting]:
    family = job.target.family
    templates = f"A name from specforge/data/template.py. It finds the answers, written {steps.thinking_mode(job)}."
    known = _TEMPLATES | (_THINKING_TEMPLATES if job.thinking else {})
    embedding = "model.embed_tokens.weight" if family in _PLAIN_EMBEDDING else ""
    return (
        Setting("CHAT_TEMPLATE", templates, known.get(family, "")),
        Setting("EMBEDDING_KEY", "The embedding's name in the target's model.safetensors.index.json.", embedding),
        Setting("LM_HEAD_KEY", "The output head's name there. A tied head ignores it.", "lm_head.weight"),
    )


def _strategy(job: Job) -> str:
    return job.drafter.method.id


def _has_own_config(job: Job) -> bool:
    """A warm start in SpecForge's own layout keeps its config, with its rotary base and its window."""
    return bool(job.inputs.start_from and LISTINGS[job.inputs.start_from].format != "deepspec")


def _preparation(job: Job) -> Iterator[Step]:
    if job.inputs.start_from:
        fetch = command(("hf", "download", *steps.warm_start(job), "--local-dir", _START))
        if _has_own_config(job):
            fetch += "\n" + command(("cp", f"{_START}/config.json", _DRAFTER))
        yield Step("Fetch the drafter to start from", fetch)
    if needs_hook_patch(job):
        patch = command(("sed", "-i", "s/set_dspark_layers_to_capture/set_dflash_layers_to_capture/", _HOOKS))
        yield Step("Patch the cache builder", patch, "DSpark and DFlash capture the same states.")


def _regeneration(run: TrainingPlan) -> list[Step]:
    return steps.regeneration_with_sglang(
        run,
        ("python", "scripts/regenerate_train_data.py", "--server-address", steps.SGLANG_ADDRESS),
        ("--input-file-path", steps.SAMPLE, "--output-file-path", steps.in_work("answers.jsonl")),
        ("--max-tokens", run.job.data.max_tokens, "--reasoning", "save" if run.job.thinking else "disable"),
        parses_thoughts=run.job.thinking,
    )


def _capture(run: TrainingPlan, nodes: Nodes, answers: Filled, template: Setting) -> Step:
    job = run.job
    servers = Servers.of(job, run, "capture")
    capture = command(
        *torchrun(nodes._replace(gpus_each=servers.gpus)),
        ("scripts/prepare_hidden_states.py", "--strategy", _strategy(job), "--draft-model-config", _DRAFTER),
        ("--target-model-path", steps.target(job), "--tp-size", servers.gpus_each),
        ("--sglang-mem-fraction-static", memory_share(job, servers)),
        ("--data-path", answers, "--chat-template", template, "--max-length", job.data.max_tokens),
        ("--output-path", steps.in_work("cache"), "--batch-size", steps.batch_of(run, "capture")),
    )
    return Step("Build the cache", capture, on_each_machine(nodes))


def _training(job: Job, overrides: Sequence[Word]) -> list[Step]:
    def train(*flags: Word) -> str:
        return command(("specforge", "train", "-c", _RUN, *flags), *((override,) for override in overrides))

    nodes = job.machine.nodes
    note = f"{on_each_machine(nodes)} {steps.LOG_NOTE}".strip()
    rank = ("--node-rank", NODE_RANK) if nodes.machines > 1 else ()
    if not (job.online and nodes.machines > 1):
        return [Step("Train", train(*rank), note)]
    return [
        Step("Feed the trainers", train("--role", "producer"), "Run it once, in a shell of its own on machine 0."),
        Step("Train", train("--role", "consumer", *rank), note),
    ]


def _export(job: Job, embedding: Setting) -> Step:
    export = command(
        ("specforge", "export", "--to", "hf", "--checkpoint", steps.in_work("checkpoints"), "--draft-config", _DRAFTER),
        ("--embedding-source", steps.target(job), "--embedding-key", embedding),
        ("--output-dir", steps.in_work("drafter")),
    )
    has_mask = steps.mask_token(job).value or _has_own_config(job)
    return Step("Export the drafter", export, "" if has_mask else f"First put your mask token in {_DRAFTER} too.")


def _run_file(job: Job, nodes: Nodes, online: OnlineCapture | None) -> str:
    weights = {f"dspark_{name}": weight for name, weight in steps.loss_weights(job.drafter).items()}
    machines: dict[str, object] = {"nnodes": nodes.machines, "nproc_per_node": nodes.gpus_each}
    if nodes.machines > 1:
        machines["master_addr"] = steps.FROM_SETTINGS
    values = {
        "run_id": "drafter",
        "model": {
            "target_model_path": steps.target_name(job),
            "draft_model_config": _DRAFTER,
            **({"draft_checkpoint_path": f"./{_START}"} if job.inputs.start_from else {}),
        },
        "data": {
            "train_data_path" if online else "hidden_states_path": steps.FROM_SETTINGS,
            "max_length": job.data.max_tokens,
        },
        "training": {
            "strategy": _strategy(job),
            "num_epochs": job.data.epochs,
            "batch_size": job.inputs.micro_batch,
            "accumulation_steps": steps.accumulation_steps(job),
            "num_anchors": job.inputs.anchors,
            **(weights if job.drafter.distils else {}),
            "loss_decay_gamma": steps.LOSS_DECAY_GAMMA,
            "learning_rate": steps.LEARNING_RATE,
            "warmup_ratio": steps.WARMUP_SHARE,
            "max_grad_norm": 1.0,
            "log_interval": 10,
            "save_interval": max(job.data.samples // job.inputs.whole_batch, 1),
        },
        "deployment": {"trainer": machines, **(online.deployment(steps.FROM_SETTINGS) if online else {})},
        **({"runtime": online.runtime()} if online else {}),
    }
    return f"# The command adds the values from settings.sh.\n{to_yaml(values)}"


def _drafter(job: Job) -> dict[str, object]:
    drafter = job.drafter
    module, architecture = _strategy(job), "DSparkDraftModel" if drafter.distils else "DFlashDraftModel"
    heads = {
        "projector_type": "dspark",
        "attention_mode": "mha" if drafter.kv_heads == drafter.heads else "gqa",
        "markov_rank": drafter.markov_rank,
        "markov_head_type": drafter.markov_head,
        "enable_confidence_head": drafter.confidence_head,
        "confidence_head_with_markov": steps.confidence_reads_markov(drafter),
    }
    known_mask = steps.mask_token(job).value
    return {
        "architectures": [architecture],
        "auto_map": {"AutoModel": f"{module}.{architecture}"},
        **steps.qwen3_layers(job, "full_attention"),
        "block_size": TRAINER.block(job),
        "num_target_layers": job.target.layers,
        "dflash_config": {
            "target_layer_ids": steps.layer_ids(job),
            "mask_token_id": int(known_mask) if known_mask else None,
            **(heads if drafter.distils else {}),
        },
    }
