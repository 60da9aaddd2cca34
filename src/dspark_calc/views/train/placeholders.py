"""What each blank override stands for in this plan."""

from dspark_calc.hardware import GIB
from dspark_calc.scenario.numbers import write_number
from dspark_calc.training import TrainingPlan
from dspark_calc.training.trainers import trainer_or_reference
from dspark_calc.views.target import shape_placeholders


def placeholders(plan: TrainingPlan) -> dict[str, str]:
    job, machine, timing = plan.job, plan.job.machine, plan.workings.timing
    rates = {stage.name: stage.tokens_per_second for stage in plan.stages}
    captured, trainer = rates.get("capture") or rates["train"], trainer_or_reference(plan.trainer)
    figures = {
        "tflops": machine.rated_flops_per_second and machine.rated_flops_per_second / 1e12,
        "memory_gib": machine.capacity_bytes / GIB,
        "bandwidth_gb_s": machine.memory_bytes_per_second / 1e9,
        "link_gb_s": machine.link_bytes_per_second / 1e9,
        "storage_read_gb_s": machine.read_bytes_per_second / 1e9,
        "storage_write_gb_s": machine.write_bytes_per_second / 1e9,
        "disk_tb": machine.storage.typical_capacity_tb,
        "host_memory_gb": machine.host_memory_bytes / 1e9,
        "gpu_usd_per_hour": machine.device.usd_per_hour,
        "gpu_watts": machine.device.tdp_w,
        "storage_usd_per_tb_month": 0 if job.inputs.ownership == "owned" else machine.storage.usd_per_tb_month,
        "capture_gpus": plan.capture_gpus,
        "pilot_epochs": job.data.epochs,
        "capture_tokens_per_second": captured and captured * trainer.stored_tokens(job) / job.data.mean_tokens,
        "regenerate_tokens_per_second": rates.get("regenerate"),
        "measured_step_seconds": timing.estimated_step_seconds if timing else None,
    }
    texts = {name: write_number(float(f"{value:.4g}")) for name, value in figures.items() if value is not None}
    texts["link"] = machine.link.name
    texts["torch_compile"] = "Off"
    return {f"training.{name}": text for name, text in texts.items()} | shape_placeholders(job.drafter)
