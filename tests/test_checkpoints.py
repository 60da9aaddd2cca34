import json

import pytest
from fake_checkpoints import FLASH, INDEX, header_file, sharded, v4_inside_target, with_length, write_files
from fake_gguf import qwen3_4b, vocabulary
from mock_hub import Padded
from native_hub import clients_on_mock_hub

from dspark_calc.core.errors import InputError
from dspark_calc.loading.checkpoints import read_checkpoint
from dspark_calc.loading.files import model_changes

SMALL = header_file({"w": ("BF16", [4, 4])})
TWO_SHARDS = sharded([{"a": ("BF16", [4])}, {"b": ("BF16", [6]), "c": ("BF16", [1])}])
SECOND = "model-00002-of-00002.safetensors"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
both_hubs = pytest.mark.parametrize("name", ["huggingface", "modelscope"])


@pytest.fixture
def hub(tmp_path):
    with clients_on_mock_hub(tmp_path) as mock:
        yield mock


def entry(**changes):
    return with_length({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]} | changes})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "params"), [("openai-community/gpt2", 137_022_720), ("HuggingFaceTB/SmolLM2-135M-Instruct", 134_515_008)]
)
def test_real_models_on_hugging_face(model, params):
    ledger = read_checkpoint(model)
    assert (ledger.params, ledger.is_drafter, ledger.hub) == (params, False, "huggingface")


@both_hubs
@pytest.mark.parametrize("ignore_range", [False, True])
def test_only_the_headers_of_the_drafters_shards_leave_a_hub(hub, name, ignore_range):
    files = v4_inside_target(FLASH)
    padded = {file: Padded(content, 4 * 10**9) for file, content in files.items() if file.endswith(".safetensors")}
    hub.add("acme/v4", files | padded, ignore_range=ignore_range)
    assert read_checkpoint("acme/v4", name).active_params == 971_482_983
    assert not [request for request in hub.requests if "00001-of" in request.path or "00002-of" in request.path]
    assert sum(request.sent_bytes for request in hub.requests) < (200e6 if ignore_range else 2e6)


@both_hubs
def test_a_hub_address_may_name_a_folder_or_a_file(hub, name):
    hub.add("acme/model", {"model.safetensors": SMALL} | {f"draft/{file}": data for file, data in TWO_SHARDS.items()})
    assert read_checkpoint("acme/model", name).params == 16
    assert read_checkpoint("acme/model/draft", name).params == 11
    assert not read_checkpoint(f"acme/model/draft/{SECOND}", name).complete


@both_hubs
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"model-Q4.gguf": b"GGUF"}, "model-Q4.gguf” is cut off inside its header"),
        ({file: data for file, data in TWO_SHARDS.items() if file != SECOND}, f"{SECOND}” is missing"),
        ({"model.safetensors": b""}, "model.safetensors” is empty"),
        (None, "has no model named acme/model"),
    ],
)
def test_refusals_from_a_hub(hub, name, files, cause):
    if files:
        hub.add("acme/model", files, missing_file_status=200)
    with pytest.raises(InputError, match=cause):
        read_checkpoint("acme/model", name)


def test_a_file_an_index_and_a_folder(tmp_path):
    write_files(tmp_path, TWO_SHARDS | {"other.safetensors": SMALL})
    assert read_checkpoint(tmp_path / "other.safetensors").params == 16
    assert read_checkpoint(str(tmp_path / INDEX)).params == read_checkpoint(tmp_path).params == 11
    assert [notice.code for notice in read_checkpoint(tmp_path).notices] == ["unread", "data_absent"]


def test_a_sparse_file_of_a_terabyte_is_not_read(tmp_path):
    header = header_file({"w": ("U8", [10**6, 10**6])})
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(header)
        file.truncate(len(header) + 10**12)
    ledger = read_checkpoint(tmp_path)
    assert (ledger.bytes, ledger.notices) == (10**12, ())


def test_a_drafter_beside_the_index_is_found(tmp_path):
    drafter = header_file({"mtp.0.attn.wkv.weight": ("BF16", [3, 3])})
    assert read_checkpoint(write_files(tmp_path, TWO_SHARDS | {"model-dspark-mtp.safetensors": drafter})).params == 9


def test_second_copies_and_stale_indexes_are_passed_over(tmp_path):
    files = {INDEX: TWO_SHARDS[INDEX], "model.safetensors": SMALL, "consolidated.safetensors": SMALL}
    assert read_checkpoint(write_files(tmp_path, files)).params == 16


def test_a_broken_config_costs_only_what_it_adds(tmp_path):
    ledger = read_checkpoint(write_files(tmp_path, {"model.safetensors": SMALL, "config.json": b'{"a": '}))
    assert (ledger.params, ledger.notices[0].code) == (16, "config_unread")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (SECOND, b"", "is empty"),
        (SECOND, SMALL[:5], "cut off"),
        (SECOND, SMALL[:40], "cut off: its header has 32 of"),
        (SECOND, (10**8 + 1).to_bytes(8, "little") + b"{", "larger than the format's limit of 100 MB"),
        (SECOND, LFS_POINTER, "Git LFS pointer"),
        (SECOND, b"GGUF\x03\0\0\0", "GGUF"),
        (SECOND, b"PK\x03\x04\0\0\0\0", "pickle"),
        (SECOND, with_length(b'{"w": {"dtype"'), "not valid JSON"),
        (SECOND, with_length(b'{"w":' + b"[" * 100_000), "not valid JSON"),
        (SECOND, with_length({"w": 1}), "lacks a valid dtype"),
        (SECOND, entry(dtype="F3_E1M1"), "unknown dtype “F3_E1M1”"),
        (SECOND, entry(shape=[-2]), "impossible shape"),
        (SECOND, entry(shape=[3]), "do not match"),
        (SECOND, entry(data_offsets=[2, 6]), "overlap or leave gaps"),
        (SECOND, SMALL, "holds 1 of the 2 tensors"),
        (SECOND, header_file({"a": ("U8", [1])}), "repeats the tensor “a”"),
        (INDEX, TWO_SHARDS[INDEX][:-30], "cut off"),
        (INDEX, LFS_POINTER, "Git LFS pointer"),
        (INDEX, json.dumps({"weight_map": {"a": "../outside.safetensors"}}).encode(), "not a file in its folder"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"^“{name}” .*{cause}"):
        read_checkpoint(write_files(tmp_path, TWO_SHARDS | {name: content}))


@pytest.mark.parametrize(("name", "cause"), [("pytorch_model.bin", "pickle"), ("model-Q4_K_M.gguf", "not a GGUF")])
def test_other_formats_are_named(tmp_path, name, cause):
    for path in (write_files(tmp_path, {name: b"\x80\x04 anything else"}), tmp_path / name):
        with pytest.raises(InputError, match=f"^“{name}” is .*{cause}"):
            read_checkpoint(path)


def test_a_mistyped_path_is_not_sent_to_a_hub(hub, tmp_path):
    for path in (str(tmp_path / "nothing"), "models/nothing.safetensors", "./nothing"):
        with pytest.raises(InputError, match="no file or folder “nothing"):
            read_checkpoint(path)
    assert not hub.requests


@pytest.mark.parametrize(
    ("names", "is_drafter"),
    [
        (["fc.weight", "layers.0.self_attn.q_proj.weight"], True),
        (["mtp.layers.0.mlp.up_proj.weight"], True),
        (["fc.weight", "layer1.0.conv1.weight"], False),
        (["model.layers.61.eh_proj.weight", "model.layers.0.self_attn.q_proj.weight"], False),
    ],
)
def test_what_is_taken_for_a_drafter(tmp_path, names, is_drafter):
    files = {"model.safetensors": header_file(dict.fromkeys(names, ("BF16", [2, 4])))}
    assert read_checkpoint(write_files(tmp_path, files)).is_drafter == is_drafter


@both_hubs
@pytest.mark.parametrize("ignore_range", [False, True])
def test_a_gguf_on_a_hub_is_a_ledger_and_a_target_by_its_header_alone(hub, name, ignore_range, tmp_path):
    header = qwen3_4b(tmp_path / "a.gguf", vocabulary(20_000)).read_bytes()
    files = {"m-Q4_K_M.gguf": Padded(header, 25 * 10**8), "Q8_0/m-Q8_0.gguf": header, "config.json": b"{}"}
    hub.add("acme/m-GGUF", files, ignore_range=ignore_range)
    assert read_checkpoint("acme/m-GGUF", name).params == 4_022_468_096
    assert sum(request.sent_bytes for request in hub.requests) < (100e6 if ignore_range else 4 * len(header))
    assert model_changes("acme/m-GGUF", name)["target.name"] == "acme/m-GGUF/m-Q4_K_M.gguf"
    for address in ("acme/m-GGUF:q8_0", "acme/m-GGUF/Q8_0", "acme/m-GGUF/Q8_0/m-Q8_0.gguf"):
        assert model_changes(address, name)["target.name"] == "acme/m-GGUF/Q8_0/m-Q8_0.gguf"
        assert read_checkpoint(read_checkpoint(address, name).name, name).by_shard[0].name == "m-Q8_0.gguf"
    with pytest.raises(InputError, match=r"no GGUF in “Q2_K”. It has “Q8_0/m-Q8_0.gguf”"):
        model_changes("acme/m-GGUF:Q2_K", name)


def test_a_model_without_a_config_falls_back_on_its_gguf(hub, tmp_path):
    hub.add("acme/m", {"m.gguf": qwen3_4b(tmp_path / "a.gguf").read_bytes()})
    hub.add("acme/lora", {"adapter_config.json": b"{}"})
    assert model_changes("acme/m")["serving.weight_format"] == "gguf"
    with pytest.raises(InputError, match=r"no config.json and no GGUF"):
        model_changes("acme/lora")


@both_hubs
def test_a_web_page_with_status_200_is_named_and_not_kept(hub, name):
    model = hub.add("acme/m", {"model.safetensors": SMALL, "config.json": b"{}"}, web_page=True)
    for address in ("acme/m", "acme/m/model.safetensors"):
        with pytest.raises(InputError, match="web page came in place"):
            read_checkpoint(address, name)
    model.web_page = False
    assert read_checkpoint("acme/m", name).notices == ()


@pytest.mark.parametrize("main", [{"model.safetensors": header_file({"a": ("U8", [11])})}, TWO_SHARDS])
@pytest.mark.parametrize("other", ["optimizer", "adapter_model", "value_head", "._model", "checkpoint-5/model"])
def test_what_lies_beside_a_checkpoint_is_not_added_to_it(tmp_path, main, other):
    files = {name: content for name, content in main.items() if name != INDEX} | {f"{other}.safetensors": SMALL}
    ledger = read_checkpoint(write_files(tmp_path, files))
    said = [notice.facts["names"] for notice in ledger.notices if notice.code == "unread"]
    assert (ledger.params, len(said)) == (11, other != "._model")


def test_of_several_checkpoints_none_is_read_silently(tmp_path):
    write_files(tmp_path, {"checkpoint-100/model.safetensors": SMALL})
    assert read_checkpoint(tmp_path).name == f"{tmp_path.name}/checkpoint-100"
    write_files(tmp_path, {"checkpoint-200/model.safetensors": SMALL})
    with pytest.raises(InputError, match="holds 2 checkpoints: “checkpoint-100”, “checkpoint-200”"):
        read_checkpoint(tmp_path)


def test_a_hubs_cache_folder_gives_its_main_revision_under_the_models_id(tmp_path):
    cache = write_files(tmp_path / "models--acme--m", {"blobs/1": SMALL, "blobs/2": b"", "refs/main": b"bbb\n"})
    with pytest.raises(InputError, match=r"cache of acme/m.*Give the model's id"):
        read_checkpoint(cache)
    for commit, blob in (("aaa", "2"), ("bbb", "1")):
        (cache / "snapshots" / commit).mkdir(parents=True)
        (cache / "snapshots" / commit / "model.safetensors").symlink_to(f"../../blobs/{blob}")
    for folder in (cache, cache / "snapshots/bbb"):
        assert (read_checkpoint(folder).name, read_checkpoint(folder).params) == ("acme/m", 16)
