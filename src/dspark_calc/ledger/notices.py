"""What a reading has to say, whatever the format."""

from collections.abc import Sequence

from dspark_calc.core.errors import quoted
from dspark_calc.core.results import Notice


def inside_target(others: int) -> list[Notice]:
    wording = "The drafter sits inside its target's checkpoint. Tensors of the target left out: {others_count}."
    return [Notice("inside_target", "note", wording, {"others_count": others})] if others else []


def data_absent(short_files: Sequence[str]) -> list[Notice]:
    wording = "{file} has a whole header but not all of its data. The figures are those of the complete file."
    return [Notice("data_absent", "note", wording, {"file": quoted(name)}) for name in short_files[:1]]
