"""How much a drafter is trained, in the terms that decide what it learns."""

from dataclasses import dataclass, replace
from typing import Self

from dspark_calc.catalog.judgements import judged

_LONGEST_OVER_MEAN = judged("acceptance.longest_over_mean")


@dataclass(frozen=True, kw_only=True)
class Budget:
    samples: float
    epochs: float
    answer_tokens: float
    """The mean for a sample. Only answers are trained on."""
    anchors_per_sample: float
    """Blocks of one sample that get a loss in one epoch, without padding. Each is `block_size` trained positions."""
    optimizer_steps: float
    """Over the whole run."""
    max_tokens: int
    mean_tokens: float = 923
    """Of a sample, prompt and answer together."""

    @property
    def samples_per_step(self) -> float:
        return self.samples * self.epochs / self.optimizer_steps

    @property
    def context_tokens(self) -> float:
        """The longest context that the drafter learns from."""
        return min(self.max_tokens, _LONGEST_OVER_MEAN * self.mean_tokens)

    def resized(self, samples: float, epochs: float) -> Self:
        """The same data and batch, in a longer or shorter run."""
        return replace(self, samples=samples, epochs=epochs, optimizer_steps=samples * epochs / self.samples_per_step)


PAPER_BUDGET = Budget(
    samples=1_339_825,
    epochs=10,
    answer_tokens=0.8 * 923,
    anchors_per_sample=512,
    optimizer_steps=1_339_825 * 10 / 512,
    max_tokens=4096,
    mean_tokens=923,
)
