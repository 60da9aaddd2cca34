"""A scenario with its target, drafter and hardware worked out: what every training formula starts from."""

from dataclasses import dataclass
from functools import cached_property

from dspark_calc.core.quantity import Quantity, Symbol, given
from dspark_calc.drafter import Drafter, planned_drafter
from dspark_calc.forward import Network, target_network
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.training import DataInputs, TrainingInputs
from dspark_calc.target import Target, target_of
from dspark_calc.training.efficiency import FITTED, Efficiency
from dspark_calc.training.machine import Machine, machine_of


@dataclass(frozen=True)
class Job:
    data: DataInputs
    inputs: TrainingInputs
    target: Target
    drafter: Drafter
    machine: Machine
    scenario: Scenario
    """For how the drafter will be served."""
    efficiency: Efficiency = FITTED
    capture_batch: int | None = None
    """Set to score a run that used another than the one that we would choose."""
    measured_step_seconds: float | None = None
    step_scale: float = 1
    """A step measured on another setup, over the estimate for that setup."""

    @property
    def online(self) -> bool:
        return self.inputs.capture == "online"

    @property
    def thinking(self) -> bool:
        """A drafter is trained in the mode that it will serve."""
        return self.scenario.serving.thinking

    @cached_property
    def network(self) -> Network:
        return target_network(self.target)

    @cached_property
    def samples(self) -> Symbol:
        return given("n", self.data.samples, "samples")

    @cached_property
    def epochs(self) -> Symbol:
        return given("E", self.data.epochs, "epochs")

    @cached_property
    def mean_tokens(self) -> Symbol:
        return given("t", self.data.mean_tokens, "mean tokens in a sample")

    @cached_property
    def gpus(self) -> Symbol:
        return given("N", self.inputs.count, "training GPUs")

    @cached_property
    def matmul_rate(self) -> Symbol | None:
        best = self.machine.best_flops_per_second
        return None if best is None else given("f", best, "the device's best matmul rate, FLOP/s")

    @cached_property
    def memory_rate(self) -> Symbol:
        return given("m", self.machine.memory_bytes_per_second, "memory bandwidth, bytes/s")

    @cached_property
    def read_rate(self) -> Symbol:
        return given("r", self.machine.read_bytes_per_second, "storage read rate, bytes/s")

    @cached_property
    def global_batch(self) -> Symbol:
        return given("G", self.inputs.whole_batch, "global batch")

    def accumulation(self) -> Quantity:
        """Micro-steps that each GPU runs for one optimizer step."""
        return self.global_batch / (self.gpus * given("b", self.inputs.micro_batch, "micro-batch"))


def job_of(scenario: Scenario) -> Job:
    target, drafter = target_of(scenario.target), planned_drafter(scenario)
    return Job(scenario.data, scenario.training, target, drafter, machine_of(scenario.training), scenario)
