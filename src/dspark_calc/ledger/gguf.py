"""A GGUF's ledger."""

from dataclasses import replace

from dspark_calc.core.places import Place, Reading, printable
from dspark_calc.core.results import Notice
from dspark_calc.gguf.config import DRAFTER_ARCHITECTURES, settings_of
from dspark_calc.gguf.model import GgufTensor, read_gguf
from dspark_calc.gguf.names import usual_name
from dspark_calc.ledger.model import Ledger, Meaning, Stored
from dspark_calc.ledger.notices import data_absent, inside_target
from dspark_calc.ledger.tally import Tally


def read_gguf_ledger(place: Place, notices: list[Notice]) -> Reading[Ledger]:
    model = yield from read_gguf(place)
    mtp_blocks = model.mtp_blocks
    own = [tensor for tensor in model.tensors if not mtp_blocks or tensor.block in mtp_blocks]
    notices += inside_target(len(model.tensors) - len(own))
    notices += data_absent([header.file_name for header in model.headers if header.lacks_data])
    tally = Tally([_stored(tensor) for tensor in own], settings_of(model))
    yield from tally.count()
    ledger = tally.ledger(notices, name=printable(place.name), source="checkpoint", hub=place.hub)
    return replace(ledger, layout="gguf", is_drafter=bool(mtp_blocks) or model.architecture in DRAFTER_ARCHITECTURES)


def _stored(tensor: GgufTensor) -> Stored:
    name = usual_name(tensor.rest) if tensor.block is None else f"layers.{tensor.block}.{usual_name(tensor.rest)}"
    meaning = Meaning(tensor.role, name, tensor.scaled)
    return Stored(tensor.name, tensor.type.name, tensor.shape, 1, tensor.file_name.rpartition("/")[2], meaning)
