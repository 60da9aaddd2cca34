import json

import pytest
from fake_checkpoints import header_file, with_length
from hypothesis import given
from hypothesis import strategies as st
from safetensors import deserialize

from dspark_calc.core.errors import InputError
from dspark_calc.ledger import headers
from dspark_calc.ledger.headers import DTYPE_BITS, Index, Shard, header_length
from dspark_calc.ledger.tally import count_at_once
from dspark_calc.views.drafter import ledger_report


def read(content):
    shard = Shard("a.safetensors")
    return shard, len(list(shard.read(content, header_length(shard.name, content), {})))


@pytest.mark.parametrize(("dtype", "bits"), DTYPE_BITS.items())
def test_dtype_sizes_agree_with_the_safetensors_library(dtype, bits):
    content = with_length({"w": {"dtype": dtype, "shape": [8], "data_offsets": [0, bits]}})
    assert len(deserialize(content + bytes(bits))[0][1]["data"]) == read(content)[0].data_bytes


def test_a_large_header_is_read_in_pieces_that_grow_with_it():
    small, large = (
        read(header_file({f"experts.{n}.w": ("BF16", [2]) for n in range(count)})) for count in (5_000, 50_000)
    )
    assert (large[0].tensors, len(large[0].stored)) == (50_000, 1)
    assert 8 * small[1] < large[1] < 12 * small[1]


@given(st.lists(st.text('{},": \\aé\n', max_size=8), unique=True, max_size=12), st.sampled_from([None, 0, 2]))
def test_a_cut_inside_a_name_changes_nothing(names, indent):
    header = json.loads(header_file(dict.fromkeys(names, ("U8", [3])), {"note": '"},"x":{'})[8:])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(headers, "PIECE_CHARACTERS", 1)
        shard, _ = read(with_length(json.dumps(header, indent=indent).encode() + b"   "))
    assert (shard.tensors, shard.data_bytes) == (len(names), 3 * len(names))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_gives_the_drafters_shards(encoding, monkeypatch):
    monkeypatch.setattr(headers, "PIECE_CHARACTERS", 1)
    weight_map = {"layers.0.w": "a", "mtp.0.w": "b", "mtp.1.w": "b", "markov_head.w": "c", "layers.0.mtp.w": "d"}
    index = Index("index")
    list(index.read(json.dumps({"weight_map": weight_map, "metadata": {"a": "x", "b": "y"}}).encode(encoding)))
    assert (index.drafter_shards, index.tensors) == ({"b", "c"}, {"a": 1, "b": 2, "c": 1, "d": 1})


JUNK = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=3)
)


@given(st.sampled_from(["dtype", "shape", "data_offsets"]), JUNK)
def test_a_damaged_entry_is_read_or_refused_by_name(key, junk):
    entry = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]} | {key: junk}
    try:
        assert read(with_length({"w": entry}))[0].tensors == 1
    except InputError as refusal:
        assert "a.safetensors" in refusal.message


STEMS = st.sampled_from(["mtp.0.main_proj", "layers.0.attn.k_proj", "layers.1.experts.0.w", "markov_head", "lm_head"])
PARTS = (
    ".weight .qweight .weight_packed _blocks _scales .scale .scales .qzeros .g_idx .weight_zero_point .weight.absmax"
)
KINDS = st.tuples(
    st.sampled_from(["I8", "U8", "I32", "U32", "I16", "F8_E4M3", "F8_E8M0", "BF16"]),
    st.lists(st.sampled_from([0, 1, 2, 3, 16, 64]), max_size=3),
)


@given(STEMS, st.dictionaries(st.sampled_from(PARTS.split()), KINDS, min_size=1))
def test_any_mix_of_packed_tensors_gives_a_report_or_a_refusal(stem, parts):
    shard, _ = read(header_file({stem + part: kind for part, kind in parts.items()}))
    try:
        ledger = count_at_once(shard.stored, {}, name="Mix", source="checkpoint")
    except InputError as refusal:
        assert "no weights" in refusal.message
    else:
        assert (ledger.tensors, ledger.bytes) == (len(parts), shard.data_bytes)
        assert ledger_report(ledger, "1M").figures[0].value == ledger.params
