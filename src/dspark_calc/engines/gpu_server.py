"""What engines share that serve Hugging Face checkpoints on data-centre GPUs."""

from collections.abc import Iterator

from dspark_calc.core.results import Notice
from dspark_calc.engines.checkpoints import Checkpoint, cached
from dspark_calc.engines.commands import Command, blank
from dspark_calc.engines.model import NO_DRAFTER, Draft, Engine, Setup, words

RANK = blank("RANK", "the number of this machine, from 0")
FIRST_HOST = blank("FIRST_HOST", "the address of machine 0")
_FORMATS_OF_OTHERS = {"gguf": "GGUF", "mlx": "MLX"}
_TENSOR = ("Split by tensor", {"serving.split": "tensor"})
_MOST_MEMORY_SHARE = 0.97


class GpuServer(Engine):
    kernels = "server"
    adaptive_methods = ("dspark",)
    verifies_full_lookup = True
    metrics_path = "/metrics"
    trial_output = "both result tables"
    families_without_mtp = words("minimax_m2")

    def raised_memory_share(self, setup: Setup) -> float | None:
        """None where the engine's default share holds the load."""
        share = min(setup.needed_memory_share + 0.01, _MOST_MEMORY_SHARE)
        return share if share > self.memory_share(setup.devices[0]) else None

    def setup_refusals(self, setup: Setup) -> Iterator[Notice]:
        if "apple" in setup.vendors:
            wording = "{engine} has no speculative decoding on a Mac's GPU, and is rarely run there."
            yield self.refusal("device", wording)
        elif "cpu" in setup.vendors:
            yield self.refusal("device", "{engine} needs a build of its own for a CPU, and is rarely run there.")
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

    def draft_refusals(self, setup: Setup, draft: Draft) -> Iterator[Notice]:
        yield from self.without_hook(setup, draft)
        yield from self.without_mtp(setup, draft, has_code=setup.family not in self.families_without_mtp)
        if draft.is_whole_model and setup.split == "tensor" and draft.heads % setup.count:
            wording = f"{{engine}} cannot split the draft model's {draft.heads} heads over {setup.count} devices."
            yield self.refusal("uneven_draft_heads", wording, *NO_DRAFTER)
        if draft.layout == "deepspec" and draft.method == "eagle3":
            yield self.refusal("drafter_layout", "{engine} does not know the architecture of DeepSpec's EAGLE-3.")
        if name := _FORMATS_OF_OTHERS.get(draft.layout):
            yield self.refusal("drafter_layout", f"{{engine}} does not load a drafter with {name} weights.")
        if draft.layout == "deepspec" and draft.method == "dflash":
            wording = (
                "This DFlash drafter is saved under DSpark's architecture name, which {engine} runs only with a Markov "
                "head. Its config.json must first be rewritten in z-lab's DFlash layout."
            )
            yield self.refusal("dflash_as_dspark", wording)

    def in_a_pipeline(self, wording: str) -> Notice:
        return self.refusal("pipeline", wording, *_TENSOR)

    def preparation(self, setup: Setup) -> list[Command]:
        drafter = setup.draft and setup.draft.checkpoint
        return [*cached(served(setup)), *(cached(drafter) if drafter else ())]

    def start_note(self, setup: Setup, *more: str | None) -> str:
        return super().start_note(
            setup,
            f"Run it on each of the {setup.machines} machines." if setup.machines > 1 else None,
            "--trust-remote-code runs Python from the model's repository, which its tokenizer needs."
            if setup.trusting
            else None,
            *more,
        )


def quantizes_on_loading(setup: Setup) -> bool:
    """FP8 needs no calibration, so an engine makes it from 16-bit weights as it loads them."""
    return setup.weight_format == "fp8" and setup.stored_format == "bf16"


def served(setup: Setup) -> Checkpoint:
    if not setup.is_requantized or quantizes_on_loading(setup):
        return setup.checkpoint
    is_named = setup.weight_format != setup.stored_format
    form = setup.weight_format.upper() if is_named else f"{setup.weight_bits:.2g} bits"
    return Checkpoint(path=blank("MODEL", f"the folder or hub id of your model in {form}"))
