"""Launching DeepSpec. Its scripts start one process for each visible GPU, and count ranks in machines."""

from collections.abc import Iterator, Mapping, Sequence

from dspark_calc.core.results import Notice
from dspark_calc.training.job import Job
from dspark_calc.training.launch import recipe
from dspark_calc.training.launch.cluster import MASTER_ADDR, MASTER_PORT, NODE_RANK, on_each_machine
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.text import Filled, Word, command, shell_word
from dspark_calc.training.machine import Nodes
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.trainers.deepspec import TRAINER

_CONFIG = "drafter_config.py"
_TEMPLATES = {"qwen3": "qwen", "qwen3_moe": "qwen", "gemma4": "gemma4", "gemma4_unified": "gemma4"}


def plan(run: TrainingPlan) -> LaunchPlan:
    job = run.job
    nodes, data, mask = job.machine.nodes, recipe.conversations(job, "conversations"), recipe.mask_token(job)
    template = Setting(
        "CHAT_TEMPLATE",
        "qwen or gemma4, or one that you add to deepspec/data/parser.py. It finds the answers in a conversation.",
        _TEMPLATES.get(job.target.family, ""),
    )
    capture = _started_on(
        nodes,
        ("python", "scripts/data/prepare_target_cache.py", "--config", _CONFIG),
        ("--opts", Filled(template, "data.chat_template=")),
        ("--train-data-path", recipe.in_work("answers.jsonl") if job.inputs.regenerate else recipe.SAMPLE),
        ("--output-dir", recipe.in_work("cache"), "--local-batch-size", recipe.capture_batch(run)),
    )
    train = _started_on(
        nodes,
        ("python", "train.py", "--config", _CONFIG),
        ("--opts", Filled(mask, "model.mask_token_id=")),
        ("--opts", recipe.in_work("cache", "data.target_cache_path=")),
        ("--opts", recipe.in_work("checkpoints", "logging.checkpoint_dir=")),
        ("--opts", recipe.in_work("tensorboard", "logging.tensorboard_dir=")),
    )
    resume = "Run it again to resume from the latest checkpoint."
    return recipe.assemble(
        run,
        layer_ids=job.drafter.captured_layer_ids,
        settings=(
            data,
            recipe.WORK,
            mask,
            template,
        ),
        configs=(LaunchFile(_CONFIG, "the drafter and the run", _config(job)),),
        steps=(
            recipe.sampling(job, data),
            *_regeneration(run),
            Step("Build the cache", capture, on_each_machine(nodes)),
            Step("Train", train, f"{on_each_machine(nodes)} {resume} {recipe.log_note('the step time')}".strip()),
            _evaluation(job),
        ),
        notices=_limits(job),
    )


def _regeneration(run: TrainingPlan) -> list[Step]:
    return recipe.regeneration_with_sglang(
        run,
        ("python", "scripts/data/generate_train_data.py", "--server-address", recipe.SGLANG_ADDRESS),
        ("--input-file-path", recipe.SAMPLE, "--output-file-path", recipe.in_work("answers.jsonl")),
        ("--max-tokens", run.job.data.max_tokens, "--enable-thinking" if run.job.thinking else "--disable-thinking"),
    )


def _evaluation(job: Job) -> Step:
    evaluate = _started_on(
        job.machine.nodes._replace(machines=1),
        ("python", "eval.py", "--target_name_or_path", recipe.target_name(job)),
        ("--draft_name_or_path", recipe.in_work("checkpoints/step_latest")),
        ("--temperature", job.scenario.serving.temperature),
    )
    note = f"It runs nine benchmarks without thinking. {recipe.log_note('the accepted length')}"
    return Step("Measure the accepted length", evaluate, note)


def _started_on(nodes: Nodes, *lines: Sequence[Word]) -> str:
    address, rank = (shell_word(MASTER_ADDR), shell_word(NODE_RANK)) if nodes.machines > 1 else ("127.0.0.1", "0")
    place = f"MASTER_ADDR={address} MASTER_PORT={MASTER_PORT} RANK={rank} WORLD_SIZE={nodes.machines}"
    # The cache builder imports deepspec, which is not an installable package.
    return f"{place} PYTHONPATH=. \\\n{command(*lines, gpus=range(nodes.gpus_each))}"


def _config(job: Job) -> str:
    drafter = job.drafter
    trainer_class = "Gemma4DSparkTrainer" if drafter.style == "gemma4" else "Qwen3DSparkTrainer"
    model = {
        "target_model_name_or_path": recipe.target_name(job),
        "target_layer_ids": list(drafter.captured_layer_ids),
        "num_draft_layers": drafter.layers,
        "block_size": TRAINER.block(job),
        "num_anchors": job.inputs.anchors,
        "markov_rank": drafter.markov_rank,
        "markov_head_type": drafter.markov_head,
        "confidence_head_with_markov": recipe.confidence_reads_markov(drafter),
        **recipe.loss_weights(drafter),
        "loss_decay_gamma": recipe.LOSS_DECAY_GAMMA,
        "mask_token_id": None,
    }
    train = {
        "num_train_epochs": job.data.epochs,
        "max_train_steps": None,
        "global_batch_size": job.inputs.global_batch,
        "local_batch_size": job.inputs.micro_batch,
        "torch_compile": TRAINER.compiles(job),
        "sharding_strategy": "no_shard",
        "precision": "bf16",
        "lr": recipe.LEARNING_RATE,
        "warmup_ratio": recipe.WARMUP_SHARE,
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


def _limits(job: Job) -> Iterator[Notice]:
    if job.online:
        yield Notice("launches_offline", "note", "These commands build a cache instead, so they need its disk.")
    if TRAINER.compiles(job):
        wording = "Keep to the torch 2.9.1 that DeepSpec pins. Under 2.11, compiling its model failed on our H200."
        changes = {"training.torch_compile": "off"}
        yield Notice("pinned_torch", "note", wording, remedy="Do not compile", changes=changes)
