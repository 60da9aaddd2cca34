"""A plan stretched to more or less training without planning it again, which lets a search rate thousands of runs.

Only the rounding of steps and checkpoints and the batch's effect on a step are lost, so whatever a search offers is
planned in full afterwards.
"""

from typing import NamedTuple

from dspark_calc.training.plan import TrainingPlan


class Forecast(NamedTuple):
    seconds: float
    usd: float
    """0 where the plan has no price."""
    disk_bytes: float


class Forecaster:
    def __init__(self, plan: TrainingPlan) -> None:
        self.plan, data = plan, plan.job.data
        # Seconds, dollars and bytes: once a run, for each sample, for each epoch, and for each sample in each epoch.
        self._rates = [[0.0] * 4 for _ in Forecast._fields]
        units = (1, data.samples, data.epochs, data.samples * data.epochs)
        for stage in plan.stages:
            grows = 3 if stage.alongside else {"evaluate": 0, "checkpoints": 2, "train": 3}.get(stage.name, 1)
            seconds = stage.seconds.middle if stage.seconds and not stage.alongside else 0
            amounts = (seconds, plan.bill.get(stage.name) if plan.bill else 0, stage.disk_bytes)
            for rates, amount in zip(self._rates, amounts, strict=True):
                rates[grows] += amount / units[grows]
        self._kept_seconds = 86400 * plan.job.inputs.keep_days
        byte_seconds = plan.disk_bytes * ((plan.total_seconds or 0) + self._kept_seconds)
        self._storage_price = plan.bill.get("storage") / byte_seconds if plan.bill and byte_seconds else 0

    def at(self, samples: int, epochs: int) -> Forecast:
        seconds, usd, disk_bytes = [a + b * samples + (c + d * samples) * epochs for a, b, c, d in self._rates]
        return Forecast(seconds, usd + self._storage_price * disk_bytes * (seconds + self._kept_seconds), disk_bytes)

    def most_samples_on_disk(self, epochs: int) -> int | None:
        """Rounded down to two digits. None where the disk sets no limit."""
        free_bytes = self.plan.job.machine.disk_bytes
        none, one = (self.at(samples, epochs).disk_bytes for samples in (0, 1))
        if free_bytes is None or one == none:
            return None
        most = max(int((free_bytes - none) / (one - none)), 0)
        return most - most % int(10 ** max(len(str(most)) - 2, 0))
