"""Launching DeepSpec. Its scripts start one process for each visible GPU, and count ranks in machines."""

from collections.abc import Mapping, Sequence

from dspark_calc.training.job import Job
from dspark_calc.training.launch import steps
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.shell import (
    MASTER_ADDR,
    MASTER_PORT,
    NODE_RANK,
    Filled,
    Word,
    command,
    on_each_machine,
    shell_word,
)
from dspark_calc.training.machine import Nodes
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.trainers.deepspec import TRAINER

_CONFIG = "drafter_config.py"
_TEMPLATES = {"qwen3": "qwen", "qwen3_moe": "qwen", "gemma4": "gemma4", "gemma4_unified": "gemma4"}


def plan(run: TrainingPlan) -> LaunchPlan:
    job = run.job
    nodes, data, mask = job.machine.nodes, steps.conversations(job, "conversations"), steps.mask_token(job)
    template = Setting(
        "CHAT_TEMPLATE",
        "qwen or gemma4, or one that you add to deepspec/data/parser.py. It finds the answers in a conversation.",
        _TEMPLATES.get(job.target.family, ""),
    )
    own_target = steps.blank_target(job, "--opts", before="model.target_model_name_or_path=")
    capture = _started_on(
        nodes,
        ("python", "scripts/data/prepare_target_cache.py", "--config", _CONFIG),
        own_target,
        ("--opts", Filled(template, "data.chat_template=")),
        ("--train-data-path", steps.in_work("answers.jsonl") if job.inputs.regenerate else steps.SAMPLE),
        ("--output-dir", steps.in_work("cache"), "--local-batch-size", steps.batch_of(run, "capture")),
    )
    train = _started_on(
        nodes,
        ("python", "train.py", "--config", _CONFIG),
        own_target,
        ("--opts", Filled(mask, "model.mask_token_id=")),
        ("--opts", steps.in_work("cache", "data.target_cache_path=")),
        ("--opts", steps.in_work("checkpoints", "logging.checkpoint_dir=")),
        ("--opts", steps.in_work("tensorboard", "logging.tensorboard_dir=")),
    )
    resume = "Run it again to resume from the latest checkpoint."
    return steps.assemble(
        run,
        layer_ids=steps.layer_ids(job),
        settings=(data, steps.WORK, mask, template),
        configs=(LaunchFile(_CONFIG, "the drafter and the run", _config(job)),),
        steps=(
            steps.sampling(job, data),
            *_regeneration(run),
            Step("Build the cache", capture, on_each_machine(nodes)),
            Step("Train", train, f"{on_each_machine(nodes)} {resume} {steps.LOG_NOTE}".strip()),
            steps.evaluation(job, steps.in_work("checkpoints/step_latest")),
        ),
    )


def _regeneration(run: TrainingPlan) -> list[Step]:
    return steps.regeneration_with_sglang(
        run,
        ("python", "scripts/data/generate_train_data.py", "--server-address", steps.SGLANG_ADDRESS),
        ("--input-file-path", steps.SAMPLE, "--output-file-path", steps.in_work("answers.jsonl")),
        ("--max-tokens", run.job.data.max_tokens, "--enable-thinking" if run.job.thinking else "--disable-thinking"),
    )


def _started_on(nodes: Nodes, *lines: Sequence[Word]) -> str:
    address, rank = (shell_word(MASTER_ADDR), shell_word(NODE_RANK)) if nodes.machines > 1 else ("127.0.0.1", "0")
    place = f"MASTER_ADDR={address} MASTER_PORT={MASTER_PORT} RANK={rank} WORLD_SIZE={nodes.machines}"
    # The cache builder imports deepspec, which is not an installable package.
    return f"{place} PYTHONPATH=. \\\n{command(*lines, gpus=range(nodes.gpus_each))}"


def _config(job: Job) -> str:
    drafter = job.drafter
    trainer_class = "Gemma4DSparkTrainer" if drafter.style == "gemma4" else "Qwen3DSparkTrainer"
    model = {
        "target_model_name_or_path": steps.target_name(job),
        "target_layer_ids": list(steps.layer_ids(job)),
        "num_draft_layers": drafter.layers,
        "block_size": TRAINER.block(job),
        "num_anchors": job.inputs.anchors,
        "markov_rank": drafter.markov_rank,
        "markov_head_type": drafter.markov_head,
        "confidence_head_with_markov": steps.confidence_reads_markov(drafter),
        **steps.loss_weights(drafter),
        "loss_decay_gamma": steps.LOSS_DECAY_GAMMA,
        "mask_token_id": None,
    }
    train = {
        "num_train_epochs": job.data.epochs,
        "max_train_steps": None,
        "global_batch_size": job.inputs.whole_batch,
        "local_batch_size": job.inputs.micro_batch,
        "torch_compile": job.inputs.torch_compile == "on",
        "sharding_strategy": "no_shard",
        "precision": "bf16",
        "lr": steps.LEARNING_RATE,
        "warmup_ratio": steps.WARMUP_SHARE,
        "weight_decay": 0.0,
        "max_grad_norm": 1.0,
    }
    data = {"max_length": job.data.max_tokens, "num_workers": 4, "chat_template": None, "target_cache_path": None}
    folders = {"checkpoint_dir": None, "tensorboard_dir": None}
    logging = {"logging_steps": 10, "checkpointing_steps": TRAINER.checkpoint_steps, **folders}
    return (
        "# The commands fill in the mask token, the chat template and the folders from settings.sh.\n"
        f"from deepspec.trainer import {trainer_class}\n\n"
        "exp_name = 'drafter'\nseed = 42\n\n"
        f"model = {{\n{_entries(model)}}}\n"
        f"train = {{\n    'trainer_cls': {trainer_class},\n{_entries(train)}}}\n"
        f"data = {{\n{_entries(data)}}}\n"
        f"logging = {{\n{_entries(logging)}}}\n"
    )


def _entries(values: Mapping[str, object]) -> str:
    return "".join(f"    {key!r}: {value!r},\n" for key, value in values.items())
