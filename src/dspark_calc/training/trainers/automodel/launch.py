"""Launching NeMo Automodel. One run file serves both the cache builder and the trainer."""

import math

from dspark_calc.training.job import Job
from dspark_calc.training.launch import steps
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.launch.shell import command, on_each_machine, to_yaml, torchrun
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.trainers.automodel import TRAINER, spreads_experts

_RUN = "run.yaml"
_RECIPES = "nemo_automodel.recipes.llm"
_SHARD_SAMPLES = 256
_TRAINED = Setting("TRAINED", "After training: the last checkpoint's folder under WORK/run, with config.json in it.")


def plan(run: TrainingPlan) -> LaunchPlan:
    job = run.job
    nodes, data, mask = job.machine.nodes, steps.conversations(job, "messages"), steps.mask_token(job)
    answers = ("--recipe_args.train_data_path", steps.in_work("answers") if job.inputs.regenerate else steps.SAMPLE)
    own_target = steps.blank_target(job, "--recipe_args.target_model_name_or_path")
    capture = command(
        *torchrun(nodes),
        ("-m", f"{_RECIPES}.precompute_dspark_dist", "-c", _RUN),
        own_target,
        answers,
        ("--recipe_args.cache_output_dir", steps.in_work("cache")),
    )
    train = command(
        *torchrun(nodes),
        ("-m", f"{_RECIPES}.train_dspark", "-c", _RUN),
        own_target,
        answers if job.online else ("--recipe_args.cached_target_path", steps.in_work("cache")),
        ("--recipe_args.mask_token_id", mask),
        ("--recipe_args.output_dir", steps.in_work("run")),
    )
    return steps.assemble(
        run,
        layer_ids=steps.layer_ids(job),
        settings=(data, steps.WORK, mask, _TRAINED),
        configs=(LaunchFile(_RUN, "the drafter and the run", _run_file(run)),),
        steps=(
            steps.sampling(job, data),
            *_regeneration(run),
            *([] if job.online else [Step("Build the cache", capture, on_each_machine(nodes))]),
            Step("Train", train, f"{on_each_machine(nodes)} {steps.LOG_NOTE}".strip()),
            steps.evaluation(job, _TRAINED),
        ),
    )


def _regeneration(run: TrainingPlan) -> list[Step]:
    return steps.regeneration_with_sglang(
        run,
        ("python", "-m", "nemo_automodel.components.speculative.regenerate"),
        ("--target-server", f"http://{steps.SGLANG_ADDRESS}/v1"),
        ("--input-data", steps.SAMPLE, "--output-dir", steps.in_work("answers")),
        ("--max-new-tokens", run.job.data.max_tokens, "--reasoning", "save" if run.job.thinking else "disable"),
        parses_thoughts=run.job.thinking,
    )


def _run_file(run: TrainingPlan) -> str:
    job = run.job
    drafter, inputs = job.drafter, job.inputs
    cache = {"cache_shard_size": math.ceil(_SHARD_SAMPLES / inputs.micro_batch) * inputs.micro_batch}
    values = {
        "recipe": "TrainDSparkRecipe",
        "distributed": {"strategy": "fsdp2", **(_expert_layout(job) if spreads_experts(job) else {})},
        "recipe_args": {
            "target_model_name_or_path": steps.target_name(job),
            **_target_loading(run),
            "target_layer_ids": steps.layer_ids(job),
            "draft_num_hidden_layers": drafter.layers,
            "block_size": TRAINER.block(job),
            "num_anchors": inputs.anchors,
            "markov_rank": drafter.markov_rank,
            "markov_head_type": drafter.markov_head,
            "confidence_head_with_markov": steps.confidence_reads_markov(drafter),
            **steps.loss_weights(drafter),
            "loss_decay_gamma": steps.LOSS_DECAY_GAMMA,
            "seq_length": job.data.max_tokens,
            "num_epochs": job.data.epochs,
            "micro_batch_size": inputs.micro_batch,
            "grad_accumulation_steps": steps.accumulation_steps(job),
            "num_workers": 4,
            "save_checkpoint_every_epoch": True,
            **({} if job.online else cache),
        },
        "optimizer": {"lr": steps.LEARNING_RATE, "warmup_ratio": steps.WARMUP_SHARE, "weight_decay": 0.0},
    }
    return f"# The commands add the values from settings.sh.\n{to_yaml(values)}"


def _expert_layout(job: Job) -> dict[str, object]:
    return {"ep_size": math.gcd(job.inputs.count, job.target.experts)}


def _target_loading(run: TrainingPlan) -> dict[str, object]:
    job = run.job
    if spreads_experts(job):
        return {"target_experts": "torch_mm"}
    # Gemma 4's heads are too wide for FlashAttention.
    attention: dict[str, object] = {"target_attn_implementation": "sdpa"} if job.drafter.style == "gemma4" else {}
    stage = run.stage("train")
    return attention | ({"shard_dense_target": True} if stage and (stage.gpus_per_target or 1) > 1 else {})
