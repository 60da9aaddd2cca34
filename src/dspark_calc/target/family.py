"""What sets one family of models apart."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dspark_calc.core.tensors import Tensor
from dspark_calc.target.ffn import dense
from dspark_calc.target.keys import Keys
from dspark_calc.target.parts import Layout, every


class Family(NamedTuple):
    mixers: Layout
    ffns: Layout = every(dense)
    defaults: Mapping[str, Any] = {}
    """What its config class in transformers takes for an absent key. A key without one is off, or missing."""
    norms: int = 2
    """Of the hidden size, in each layer."""
    norm_bias: bool = False
    extras: Sequence[Callable[[Keys], list[Tensor]]] = ()
    """Tensors outside the layers, other than the two tables and the last norm."""
    ignores: Sequence[str] = ()
    """Keys that its class in transformers does not act on."""
    caveat: str = ""
    """Why its count is never exact."""

    def given(self, **defaults: Any) -> "Family":
        return self._replace(defaults={**self.defaults, **defaults})
