"""The DeepSeek-V4 drafters, from configs and from headers. The totals are those of the published checkpoints."""

import json

import pytest
from fake_checkpoints import FLASH, INDEX, PRO, mxfp4, nvfp4, v4_in_one_file, v4_inside_target, write_files

from dspark_calc.core.errors import InputError
from dspark_calc.drafter import preset_changes
from dspark_calc.ledger import ledger_of
from dspark_calc.ledger.bundled import bundled_ledger
from dspark_calc.loading.checkpoints import read_checkpoint
from dspark_calc.scenario import Scenario
from dspark_calc.target import read_config, target_of

CONFIGS = {"Pro": PRO, "Flash": FLASH}
# Parameters, in routed experts, active, in each block, and weight tensors.
WEIGHTS = {
    "Pro": (77_498_408_103, 76_101_451_776, 2_586_041_511, [25_891_397_174, 25_737_249_334, 25_869_761_595], 3528),
    "Flash": (19_845_850_983, 19_327_352_832, 971_482_983, [6_626_752_374, 6_576_416_630, 6_642_681_979], 2376),
}
# Tensors, FP8 block scales, expert scale elements and bytes.
PRO_PACKED = {
    "mxfp4": (7009, 76_416, 2_378_170_368, 41_979_375_900),
    "nvfp4": (13_921, 76_416, 4_756_347_648, 44_357_573_916),
}


def weights_of(ledger):
    blocks = [row.params for row in ledger.by_block]
    return ledger.params, ledger.routed_expert_params, ledger.active_params, blocks, ledger.weight_tensors


def from_preset(model, packing, _):
    changes = preset_changes(f"deepseek-ai/DeepSeek-V4-{model}-DSpark")
    return ledger_of(Scenario().changed({**changes, "ledger.source": "bundled", "ledger.packing": packing}))


def from_shards(model, packing, folder):
    files = v4_inside_target(CONFIGS[model], {"mxfp4": mxfp4, "nvfp4": nvfp4}[packing])
    return read_checkpoint(write_files(folder, files))


def from_lone_file(model, packing, folder):
    name = "model-dspark-mtp.safetensors"
    content = v4_in_one_file(CONFIGS[model], {"mxfp4": mxfp4, "nvfp4": nvfp4}[packing])
    return read_checkpoint(write_files(folder, {name: content}) / name)


@pytest.mark.parametrize("read", [from_preset, from_shards, from_lone_file])
@pytest.mark.parametrize("packing", PRO_PACKED)
@pytest.mark.parametrize("model", CONFIGS)
def test_published_totals(model, packing, read, tmp_path):
    ledger = read(model, packing, tmp_path)
    assert weights_of(ledger) == WEIGHTS[model]
    assert (ledger.layers, ledger.captured_layers, ledger.kv_bytes_per_token) == (3, 3, 3 * 512 * 2)
    assert ledger.exact and ledger.complete and ledger.is_drafter
    if model == "Pro":
        scales = {row.name: row.scale_elements for row in ledger.by_format}
        assert (ledger.tensors, scales["FP8 blocks"], scales[packing.upper()], ledger.bytes) == PRO_PACKED[packing]


def test_every_table_adds_up(tmp_path):
    ledger = from_shards("Pro", "nvfp4", tmp_path)
    for table in (ledger.by_component, ledger.by_block, ledger.by_pattern, ledger.by_format, ledger.by_shard):
        for amount in ("tensors", "params", "scale_elements", "bytes"):
            assert sum(getattr(row, amount) for row in table) == getattr(ledger, amount)


def test_the_real_configs(shared):
    def drafter_of(name):
        return bundled_ledger(
            target_of(read_config((shared / f"configs/files/deepseek-ai__{name}.json").read_bytes())).config, ""
        )

    assert weights_of(drafter_of("DeepSeek-V4-Pro-DSpark")) == WEIGHTS["Pro"]
    assert weights_of(drafter_of("DeepSeek-V4-Flash-0731")) == WEIGHTS["Flash"]
    with pytest.raises(InputError, match="dspark_block_size is missing"):
        drafter_of("DeepSeek-V4-Pro")
    later = drafter_of("DeepSeek-V4.1-Flash")
    assert (later.experts, later.top_k, later.exact) == (128, 3, False)


def test_a_config_file_gives_its_drafter_in_its_own_packing(tmp_path):
    config = PRO | {"quantization_config": {"quant_method": "fp8", "moe_quant_algo": "NVFP4"}}
    (tmp_path / "pro.json").write_text(json.dumps(config), encoding="utf-16")
    ledger = read_checkpoint(tmp_path / "pro.json")
    assert (ledger.bytes, ledger.block_size, ledger.window_tokens) == (44_357_573_916, 5, 128)


def test_the_block_count_follows_compress_ratios():
    ledger = bundled_ledger(PRO | {"compress_ratios": [0] * 65, "num_nextn_predict_layers": 1}, "Deeper")
    assert ledger.params == 77_498_408_103 + 25_737_249_334


@pytest.mark.parametrize("change", [{"o_groups": 0}, {"hidden_size": "wide"}, {"compress_ratios": [0] * 10_000}])
def test_a_broken_recipe_names_its_key(change):
    with pytest.raises(InputError, match=next(iter(change))):
        bundled_ledger(PRO | change, "Broken")


@pytest.mark.parametrize("keeps_index", [True, False])
def test_the_drafters_shards_are_enough(tmp_path, keeps_index):
    unwanted = ["model-00001-of-00005.safetensors", "model-00002-of-00005.safetensors", "" if keeps_index else INDEX]
    files = {name: content for name, content in v4_inside_target(FLASH).items() if name not in unwanted}
    assert read_checkpoint(write_files(tmp_path, files)).params == 19_845_850_983


@pytest.mark.parametrize("keeps_index", [True, False])
def test_a_lost_middle_block_is_refused(tmp_path, keeps_index):
    unwanted = ["model-00004-of-00005.safetensors", "" if keeps_index else INDEX]
    files = {name: content for name, content in v4_inside_target(FLASH).items() if name not in unwanted}
    with pytest.raises(InputError, match=r"model-00004-of-00005\.safetensors” is missing"):
        read_checkpoint(write_files(tmp_path, files))


def test_one_shard_alone_is_marked_partial(tmp_path):
    ledger = read_checkpoint(write_files(tmp_path, v4_inside_target(FLASH)) / "model-00004-of-00005.safetensors")
    assert (ledger.params, ledger.complete, ledger.notices[0].code) == (6_576_416_630, False, "partial")
