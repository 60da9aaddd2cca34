import struct
from collections import Counter
from contextlib import suppress

import gguf
import numpy as np
import pytest
from fake_checkpoints import header_file
from fake_gguf import QWEN3_4B, attention, in_blocks, qwen3_4b, qwen3_4b_drafter, typed, vocabulary, write_gguf
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc import InputError, Scenario, config_file_changes, ledger_of, read_checkpoint
from dspark_calc.gguf.header import FIRST_BYTES, Header
from dspark_calc.gguf.types import MIXES, TYPES_BY_NUMBER
from dspark_calc.ledger.compare import Verdict, compare
from dspark_calc.render.blocks import finish

QWEN3_4B_PARAMS = 4_022_468_096


def test_types_and_mixes_agree_with_the_gguf_package():
    types = {int(kind): (kind.name, *sizes) for kind, sizes in gguf.GGML_QUANT_SIZES.items()}
    assert types.items() <= TYPES_BY_NUMBER.items()
    assert {number: gguf.LlamaFileType(number).name.removeprefix("MOSTLY_") for number in MIXES} == MIXES


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_a_whole_file_of_every_type_reads_as_the_gguf_package_reads_it(tmp_path, order):
    writer = gguf.GGUFWriter(path := tmp_path / "all.gguf", "llama", endianess=order)
    writer.add_custom_alignment(64)
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_token_list([f"t{n}" for n in range(50)])
    writer.add_float64("ratio", 0.5)
    for kind, (_, block_bytes) in gguf.GGML_QUANT_SIZES.items():
        writer.add_tensor(f"blk.{int(kind)}.attn_q.weight", np.zeros((3, 2 * block_bytes), np.uint8), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    theirs, ledger = gguf.GGUFReader(path).tensors, read_checkpoint(path)
    assert {row.name: (row.params, row.bytes) for row in ledger.by_format} == {
        tensor.tensor_type.name: (tensor.n_elements, tensor.n_bytes) for tensor in theirs
    }
    assert (ledger.tensors, ledger.exact, ledger.notices) == (len(theirs), True, ())


def test_any_part_of_a_split_set_or_its_folder_gives_the_whole(tmp_path):
    (tmp_path / "split").mkdir()
    parts = qwen3_4b(tmp_path / "split/model.gguf", split_max_tensors=150, small_first_shard=True)
    whole = read_checkpoint(qwen3_4b(tmp_path / "model.gguf"))
    assert (whole.params, whole.is_drafter) == (QWEN3_4B_PARAMS, False)
    for path in (parts[0], parts[2], parts[0].parent):
        assert read_checkpoint(path).by_pattern == whole.by_pattern
    with pytest.raises(InputError, match=r"renamed.gguf” is one part of 4"):
        read_checkpoint(parts[1].rename(tmp_path / "renamed.gguf"))
    with pytest.raises(InputError, match=r"00002-of-00004.gguf” is missing.*split into 4"):
        read_checkpoint(parts[0])


def test_a_file_without_its_ending_is_told_by_its_first_bytes(tmp_path):
    assert read_checkpoint(qwen3_4b(tmp_path / "sha256-0123abcd")).params == QWEN3_4B_PARAMS


def test_a_dspark_drafter_is_the_planned_one_without_its_tables(tmp_path):
    ledger = read_checkpoint(qwen3_4b_drafter(tmp_path / "dspark-Qwen3-4B.gguf"))
    planned = ledger_of(Scenario().changed({"ledger.stored_tables": "none"}))
    assert (ledger.is_drafter, ledger.method_id, ledger.captured_layer_ids) == (True, "dspark", (1, 9, 17, 25, 33))
    for name in ("params", "table_params", "markov_params", "layers", "kv_bytes_per_token", "block_size", "method_id"):
        assert getattr(ledger, name) == getattr(planned, name)
    assert {row.verdict for row in finish(compare(ledger, planned))} == {Verdict.EQUAL, Verdict.PACKING}


def test_dflash_eagle3_and_mtp_are_recognised(tmp_path):
    dflash = read_checkpoint(qwen3_4b_drafter(tmp_path / "a.gguf", markov=False))
    assert (dflash.is_drafter, dflash.method_id, dflash.block_size) == (True, "dflash", 15)
    layer = attention(256, 2, 1, 128)
    tensors = typed({"fc": [256, 768]} | in_blocks([0], layer))
    eagle = read_checkpoint(write_gguf(tmp_path / "b.gguf", "eagle3", {"target_layers": [2, 18, 33]}, tensors))
    assert (eagle.is_drafter, eagle.method_id, eagle.captured_layers) == (True, "eagle3", 3)
    tensors = typed(in_blocks(range(3), layer) | {"blk.2.nextn.eh_proj": [256, 512]})
    mtp = read_checkpoint(write_gguf(tmp_path / "c.gguf", "qwen35", {"nextn_predict_layers": 1}, tensors))
    assert (mtp.is_drafter, mtp.method_id, [row.name for row in mtp.by_block]) == (True, "mtp", ["blk.2"])
    assert mtp.notices[0].code == "inside_target"


def test_a_scale_beside_nvfp4_is_no_parameter_and_one_beside_another_type_is(tmp_path):
    for kind, params, scales in (("NVFP4", 512, 1), ("Q8_0", 513, 0)):
        tensors = {"blk.0.ffn_up.weight": (kind, [2, 256]), "blk.0.ffn_up.scale": ("F32", [1])}
        ledger = read_checkpoint(write_gguf(tmp_path / "a.gguf", "llama", {}, tensors))
        assert (ledger.params, ledger.scale_elements) == (params, scales)


def test_a_gguf_is_compared_with_its_safetensors_by_meaning(tmp_path):
    (tmp_path / "a.safetensors").write_bytes(
        header_file({"model.layers.0.self_attn.q_proj.weight": ("BF16", [4, 256])})
    )
    write_gguf(tmp_path / "a.gguf", "llama", {}, typed({"blk.0.attn_q": [4, 256]}))
    (row,) = finish(compare(read_checkpoint(tmp_path / "a.safetensors"), read_checkpoint(tmp_path / "a.gguf")))
    assert (row.verdict, row.second_format) == (Verdict.PACKING, "Q4_K")


def test_of_a_folders_ggufs_the_drafter_or_the_usual_one_is_read_and_said(tmp_path):
    for name in ("m-Q8_0.gguf", "m-Q5_K_M.gguf", "mmproj-F16.gguf"):
        qwen3_4b(tmp_path / name)
    with pytest.raises(InputError, match=r"holds 2 GGUF models: “m-Q5_K_M.gguf”, “m-Q8_0.gguf”"):
        read_checkpoint(tmp_path)
    qwen3_4b(tmp_path / "m-Q4_K_M.gguf")
    assert (read_checkpoint(tmp_path).name, read_checkpoint(tmp_path).notices[0].code) == ("m-Q4_K_M.gguf", "unread")
    qwen3_4b_drafter(tmp_path / "dspark-m-BF16.gguf")
    assert read_checkpoint(tmp_path).is_drafter
    assert config_file_changes(tmp_path)["target.name"] == "m-Q4_K_M.gguf"


def test_a_long_header_is_asked_for_in_few_stretches_that_do_not_overlap(tmp_path):
    content = qwen3_4b(tmp_path / "a.gguf", vocabulary(60_000)).read_bytes()
    file = content + bytes(10**7)
    header = Header("a.gguf", file[:FIRST_BYTES])
    reading, held, steps, reply = header.read(), FIRST_BYTES, Counter(), None
    with suppress(StopIteration):
        while True:
            needs, reply = reading.send(reply), None
            steps["requests" if needs else "pauses"] += 1
            for need in needs or ():
                assert need.start == held
                reply, held = [file[held : held + need.length]], held + need.length
    assert (header.length, header.array_lengths["tokenizer.ggml.tokens"]) == (len(content), 60_000)
    assert steps["requests"] <= 3 < steps["pauses"]


def opening(tensors=0, keys=0, version=3):
    return struct.pack("<4sIQQ", b"GGUF", version, tensors, keys)


def one_key(value):
    return opening(keys=1) + struct.pack("<Q1s", 1, b"k") + value


def tensors_at(*offsets, sizes=(32,), kind=8):
    layout = f"<Q1sI{len(sizes)}QIQ"
    entries = (struct.pack(layout, 1, b"%d" % n, len(sizes), *sizes, kind, at) for n, at in enumerate(offsets))
    return opening(len(offsets)) + b"".join(entries)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"GG", "cut off"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>", "web page"),
        (b"ggjt\x03\0\0\0", "not a GGUF file"),
        (opening(version=1), "version 1"),
        (opening(), "holds no tensors"),
        (opening(tensors=2**60), "limit of 200,000 tensors"),
        (opening(keys=1) + struct.pack("<Q", 2**40), "name is longer than the limit"),
        (one_key(struct.pack("<IQ", 8, 10**8)), "limit of 100 MB"),
        (one_key(struct.pack("<IIQ", 9, 8, 2**62)), "limit of 100 MB"),
        (one_key(struct.pack("<IIQQQ", 9, 8, 2, 2**63, 0)), "limit of 100 MB"),
        (one_key(struct.pack("<IIQ", 9, 4, 10**6)), "cut off"),
        (one_key(struct.pack("<IIQ", 9, 9, 10**7)), "limit of 200,000"),
        (one_key(struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 5000), "nested more than the limit of 8"),
        (one_key(struct.pack("<I", 99)), "unknown type 99"),
        (tensors_at(0, kind=200), "unknown type 200"),
        (tensors_at(0, sizes=(33,)), "not whole blocks of Q8_0"),
        (tensors_at(0, sizes=(32,) * 5), "5 dimensions"),
        (tensors_at(0, sizes=(2**60, 2**60)), "too large to be real"),
        (tensors_at(0, 32), "offsets that do not match"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.gguf").write_bytes(content)
    with pytest.raises(InputError, match=f"^“a.gguf” .*{cause}"):
        read_checkpoint(tmp_path / "a.gguf")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    tensors = typed({"token_embd": [8, 256]} | in_blocks([0, 1], attention(256, 2, 1, 128)))
    settings = QWEN3_4B | {"block_count": 2, "attention.sliding_window": 8}
    path = write_gguf(tmp_path_factory.mktemp("gguf") / "a.gguf", "gemma3", settings, tensors, vocabulary(8))
    return path, path.read_bytes()


@given(st.data())
def test_a_changed_byte_gives_an_answer_or_a_refusal_and_a_cut_always_a_refusal(small, data):
    path, content = small
    at = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:at] + bytes([data.draw(st.integers(0, 255))]) + content[at + 1 :])
    with suppress(InputError):
        assert read_checkpoint(path).params > 0
        assert config_file_changes(path)["target.config"]["gguf"]["tensors"]
    path.write_bytes(content[:at])
    with pytest.raises(InputError, match=r"cut off|empty"):
        read_checkpoint(path)
