"""What Serve's blank inputs stand for, and which of their options are worth showing."""

from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.render import formats
from dspark_calc.scenario import Scenario
from dspark_calc.serving import ServingPlan, drafters
from dspark_calc.serving.cluster import device_usd_per_hour


def placeholders(plan: ServingPlan) -> dict[str, str]:
    cluster, acceptance = plan.deployment.cluster, plan.acceptance
    device = cluster.devices[0]
    values = {
        "split": cluster.split,
        "link": ", ".join(dict.fromkeys(link.name for link in cluster.links)) or "none needed",
        "engine": plan.deployment.engine.name,
        "weight_format": plan.weight_format.upper(),
        "memory_size": f"{device.memory_gb_marketed:g} GB",
        "memory_gib": formats.significant(device.memory_bytes / 2**30),
        "bandwidth_gb_s": formats.significant(device.memory_bandwidth_gb_s, 4),
        "target_bits": formats.significant(plan.target_bits),
        "drafter_bits": formats.significant(plan.drafter.bits),
        "draft_tokens": str(acceptance.draft_tokens),
        "accepted_length": formats.significant(acceptance.length),
        "kept_share": formats.percent(acceptance.kept_share),
    }
    if device.bf16_tflops:
        values["tflops"] = formats.significant(device.bf16_tflops, 4)
    if usd := device_usd_per_hour(plan.deployment.inputs):
        values["gpu_usd_per_hour"] = formats.significant(usd)
    if plan.service.engine.offloads:
        values["host_layers"] = str(plan.host_layers)
        values["host_memory_gb"] = formats.significant(cluster.host.memory_gb_marketed)
        values["host_bandwidth_gb_s"] = formats.significant(cluster.host.memory_bandwidth_gb_s)
    if plan.plain:
        values["plain_tokens_per_second"] = formats.significant(plan.plain.tokens_per_second_per_user, 2)
    return {f"serving.{name}": text for name, text in values.items()}


def choices(scenario: Scenario) -> dict[str, list[str]]:
    sizes = [str(size) for device in scenario.serving.device for size in DEVICES[device].memory_choices_gb]
    return {"serving.memory_size": sizes}


def drafter_choices(scenario: Scenario) -> dict[str, list[str]]:
    return {"serving.drafter": drafters.drafter_choices(scenario)}
