"""What engines share that serve Hugging Face checkpoints on data-centre GPUs."""

from collections.abc import Iterator

from dspark_calc.core.results import Notice
from dspark_calc.engines.model import Engine, Setup, sentences

_FORMATS_OF_OTHERS = {"gguf": "GGUF", "mlx": "MLX"}
_TENSOR = ("Split by tensor", {"serving.split": "tensor"})


class GpuServer(Engine):
    kernels = "server"
    adaptive_methods = ("dspark",)
    trial_output = "both result tables"

    def refusals(self, setup: Setup) -> Iterator[Notice]:
        if "apple" in setup.vendors:
            yield self.refusal(
                "device", "{engine} has no speculative decoding on a Mac's GPU, and is rarely run there."
            )
        elif len(setup.vendors) > 1:
            yield self.refusal("mixed_vendors", "{engine} cannot split one model over devices of different makers.")
        if name := _FORMATS_OF_OTHERS.get(setup.weight_format):
            yield self.refusal("weight_format", f"{{engine}} is not made for {name} weights.")
        if setup.split == "tensor" and setup.heads % setup.count:
            wording = f"{{engine}} cannot split {setup.heads} attention heads over {setup.count} devices."
            yield self.refusal("uneven_heads", wording, "Split as a pipeline", {"serving.split": "pipeline"})
        if setup.split == "expert" and not setup.has_experts:
            yield self.refusal("no_experts", "This model has no experts for {engine} to split.", *_TENSOR)
        if setup.count % setup.machines:
            wording = f"{{engine}} needs as many devices in each of the {setup.machines} machines."
            yield self.refusal("uneven_machines", wording)
        yield from self.without_hook(setup)
        if setup.draft and setup.draft.layout == "deepspec" and setup.draft.method == "eagle3":
            yield self.refusal("drafter_layout", "{engine} does not know the architecture of DeepSpec's EAGLE-3.")
        if setup.draft and setup.draft.layout == "gguf":
            yield self.refusal("drafter_layout", "{engine} does not load a drafter from a GGUF file.")
        if setup.draft and setup.draft.layout == "deepspec" and setup.draft.method == "dflash":
            wording = (
                "This DFlash drafter is saved under DSpark's architecture name, which {engine} runs only with a Markov "
                "head. Its config.json must first be rewritten in z-lab's DFlash layout."
            )
            yield self.refusal("dflash_as_dspark", wording, level="warning")

    def in_a_pipeline(self, wording: str) -> Notice:
        return self.refusal("pipeline", wording, *_TENSOR)


def quantizes_on_loading(setup: Setup) -> bool:
    """FP8 needs no calibration, so an engine makes it from 16-bit weights as it loads them."""
    return setup.weight_format == "fp8" and setup.stored_format == "bf16"


def checkpoint(setup: Setup) -> str:
    if not setup.is_requantized or quantizes_on_loading(setup):
        return setup.model
    is_named = setup.weight_format != setup.stored_format
    return f"TARGET-{setup.weight_format.upper()}" if is_named else f"TARGET-{setup.weight_bits:.2g}BIT"


def start_note(setup: Setup, other_machines: str, *more: str | None) -> str:
    return sentences(
        f"{checkpoint(setup)} is a checkpoint of the target in that format."
        if checkpoint(setup) != setup.model
        else "",
        f"Run it on each of the {setup.machines} machines, with RANK from 0{other_machines}." * (setup.machines > 1),
        *more,
    )
