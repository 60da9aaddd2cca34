"""What comes from measurements. `python -m tools.fit_acceptance` refits it from the catalog's runs and reports."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from dspark_calc.acceptance.paper import measured_workload, workloads_of
from dspark_calc.catalog import load
from dspark_calc.drafter import Method
from dspark_calc.drafter.model import Listing
from dspark_calc.drafter.names import model_name


class Constants(NamedTuple):
    """curve.py says what a shift is."""

    data_shift: float
    """What 100,000 of the paper's samples, seen once, fall short of endless data."""
    data_exponent: float
    """That shortfall shrinks with this power of the data."""
    greedy_shift: float
    """From temperature 1 to 0."""
    thinking_shift: float
    """On code and maths, from a target that does not think to one that does, each with a drafter trained for it."""
    agent_shift: float
    """From chat to tool calls."""
    long_prompt_shift: float
    """For each doubling of the context beyond the longest in training."""
    chinese_shift: float
    other_language_shift: float
    """These two are from English, for a drafter that was trained on English."""
    error: float
    """How far measured runs fall from an estimate fitted without their source, as the logarithm of a ratio."""


FITTED = Constants(**load("acceptance")["fitted"])


class Subject(NamedTuple):
    """A drafter on its own target, by what it may share with those that people have measured."""

    method: Method
    target: str
    family: str
    listing: Listing | None = None
    maker: str = ""
    """Empty for the target's own."""
    params: float = 0
    """Of a small model."""

    @property
    def traits(self) -> dict[str, float]:
        """Each has a level, which counts this many times."""
        method, family = self.method.id, self._kin
        names = [f"method {method}", f"target {model_name(self.target)}", *[f"family {family}"] * bool(family)]
        if self.method.is_whole_model:
            return dict.fromkeys(names, 1) | {f"size {method}": math.log2(self.params / 1e9)}
        variant = [f"variant {self.listing.variant}"] if self.listing and self.listing.variant else []
        return dict.fromkeys([*names, *variant, self.maker_trait, self.own_trait], 1)

    def traits_on(self, workload: str, *, by_publisher: bool) -> dict[str, float]:
        """Publishers' benchmarks are not users' prompts: their chat is mostly MT-Bench, which holds maths and code."""
        mix = [*map(measured_workload, workloads_of(workload))]
        whose = ["publishers" if by_publisher else "users", *[self._kin] * bool(self.family)]
        return {f"workload {each} of {who}": 1 / len(mix) for each in mix for who in whose}

    @property
    def _kin(self) -> str:
        return self.family.removesuffix("_moe").removesuffix("_unified")

    @property
    def maker_trait(self) -> str:
        return f"maker {self.method.id} {self.maker or 'own ' + self._kin}"

    @property
    def own_trait(self) -> str:
        listing = self.listing
        own = listing.copy_of or listing.id if listing else f"{self.maker} {self.method.id} {model_name(self.target)}"
        return f"drafter {own.strip()}"


def subject_of(listing: Listing) -> Subject:
    family = listing.target_shape[0] if listing.target_shape else ""
    return Subject(listing.method, listing.target_id, family, listing, (listing.copy_of or listing.id).split("/")[0])


class Evidence(NamedTuple):
    """What the reported lengths of existing drafters come to."""

    levels: Mapping[str, float]
    """A shift for each trait."""
    measured_by_others: frozenset[str]
    """The own traits of the drafters that someone other than their publisher has measured."""
    doubts: Mapping[str, float]
    """How far a new source's shift falls from the estimate: for a `reported` drafter, and for an `unreported` one."""
    left_out: frozenset[str] = frozenset()
    """The sources that it does not read."""

    def level_of(self, subject: Subject) -> float:
        return sum(count * self.levels.get(trait, 0) for trait, count in subject.traits.items())

    def on(self, subject: Subject, workload: str, *, by_publisher: bool = False) -> float:
        """What this workload adds to its level."""
        traits = subject.traits_on(workload, by_publisher=by_publisher)
        return sum(share * self.levels.get(trait, 0) for trait, share in traits.items())


def evidence_from(stored: Mapping[str, Mapping[str, float]]) -> Evidence:
    return Evidence(stored["levels"], frozenset(stored["measured_by_others"]), stored["doubts"])


EVIDENCE = ContextVar("evidence", default=evidence_from(load("acceptance")))  # noqa: B039 - It is never changed.


@contextmanager
def using(evidence: Evidence) -> Iterator[None]:
    """For scoring, where every estimate inside must do without one source."""
    token = EVIDENCE.set(evidence)
    try:
        yield
    finally:
        EVIDENCE.reset(token)
