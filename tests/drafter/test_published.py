import json

import pytest

from dspark_calc.catalog import load, small_model_ids
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import planned_drafter
from dspark_calc.drafter.listings import LISTINGS, kin_of, relatives
from dspark_calc.drafter.published import PUBLISHED, published_for, published_of, with_own_shape
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import target_of


def target(preset, name=None):
    return target_of(TargetInputs(name=name or preset, config=PRESETS[preset]))


@pytest.mark.parametrize("published", PUBLISHED.values(), ids=PUBLISHED)
def test_the_stated_count_follows_from_the_shape(published):
    assert abs(with_own_shape(published).params - published.stated_params) <= (0 if published.stated_exactly else 1e6)


def test_each_listing_has_a_source_but_the_one_that_is_never_offered():
    assert [one.id for one in LISTINGS.values() if not one.source] == ["PixelML Qwen3.8-Flash-Next DSpark"]


def test_the_catalog_holds_every_reference_drafter(shared):
    counts = {with_own_shape(published).params for published in PUBLISHED.values()}
    for row in json.loads((shared / "data/drafters.json").read_text())["drafters"]:
        assert not row["params_exact"] or row["params"] in counts
    assert {row["id"] for row in json.loads((shared / "data/published-drafters.json").read_text())["drafters"]} < set(
        LISTINGS
    )


def test_a_retrained_repository_keeps_its_old_shape_apart():
    new, old = (PUBLISHED[f"RadixArk/Qwen3.8-27B-DSpark{ending}"] for ending in ("", "@v1"))
    assert (new.revision, with_own_shape(new).params, with_own_shape(old).params) == (
        "b9a5dbd",
        1_857_358_337,
        1_359_284_737,
    )
    assert old not in published_for(target("Qwen/Qwen3.8-27B"))


def test_a_block_is_the_tokens_drafted():
    assert PUBLISHED["nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4-DSpark"].block_size == 7
    assert published_of("z-lab/Qwen3-8B-DFlash-b16", target("Qwen/Qwen3-8B")).block_size == 15


@pytest.mark.parametrize(
    ("id", "file_gb"), [("z-lab/Qwen3-8B-DFlash-b16", 2.1), ("AngelSlim/Qwen3-8B_eagle3", 0.8)], ids=lambda id: id
)
def test_an_inferred_shape_gives_the_reported_file_size(id, file_gb):
    assert published_of(id, target("Qwen/Qwen3-8B")).params * 2 / 1e9 == pytest.approx(file_gb, abs=0.05)


@pytest.mark.parametrize("listing", [one for one in LISTINGS.values() if one.lengths], ids=lambda one: one.id)
def test_published_lengths_are_possible(listing):
    assert all(1 < length <= listing.lengths.draft_tokens + 1 for length in listing.lengths.by_workload.values())


@pytest.mark.parametrize(
    ("preset", "inputs", "kin"),
    [
        ("Qwen/Qwen3-32B", {"name": "Qwen/Qwen3-32B-FP8"}, {("Qwen/Qwen3-32B", "own")}),
        ("Qwen/Qwen3-8B", {"name": "unsloth/Qwen3-8B-GGUF/Qwen3-8B-UD-Q4_K_XL.gguf"}, {("Qwen/Qwen3-8B", "own")}),
        ("Qwen/Qwen3-8B", {"name": "mlx-community/Qwen3-8B-4bit"}, {("Qwen/Qwen3-8B", "own")}),
        ("Qwen/Qwen3-8B", {"name": "me/qwen3_8b-legal"}, {("Qwen/Qwen3-8B", "base")}),
        ("Qwen/Qwen3-8B", {"name": "acme/x"}, {("Qwen/Qwen3-8B", "shape")}),
        ("Qwen/Qwen3-8B", {"name": "x", "relation": "fine_tune", "base": "Qwen3-8B"}, {("Qwen/Qwen3-8B", "base")}),
        ("Qwen/Qwen3-32B", {"name": "Qwen/Qwen3-8B", "relation": "fine_tune", "base": "Qwen/Qwen3-8B"}, set()),
        ("Qwen/Qwen3.6-27B", {}, {("Qwen/Qwen3.6-27B", "own")}),
        ("meta-llama/Meta-Llama-3.1-8B", {}, {("meta-llama/Llama-3.1-8B-Instruct", "base")}),
        ("Qwen/Qwen3-0.6B", {}, set()),
    ],
)
def test_drafters_are_matched_by_lineage_and_checked_by_shape(preset, inputs, kin):
    inputs = TargetInputs(**{"name": preset, "config": PRESETS[preset], **inputs})
    assert {(one.target_id, kinship) for one, kinship in kin_of(inputs, target_of(inputs))} == kin


def test_a_fine_tune_has_the_shape_but_is_another_model():
    tuned = target("Qwen/Qwen3-8B", "me/Qwen3-8B-legal")
    assert published_for(tuned)[0].id == "deepseek-ai/dspark_qwen3_8b_block7"
    assert not any(one.is_for(tuned) for one in published_for(tuned))


def test_a_warm_start_sets_the_shape_and_refuses_what_cannot_be_trained():
    start = Scenario().changed({"training.start_from": "z-lab/Qwen3-4B-DFlash-b16", "drafter.layers": 1})
    drafter = planned_drafter(start)
    assert (drafter.method.id, drafter.layers, drafter.block_size) == ("dflash", 5, 15)
    with pytest.raises(InputError, match="fits no other target"):
        planned_drafter(start.changed({"training.start_from": "z-lab/Qwen3-8B-DFlash-b16"}))


def test_a_published_drafters_captured_layers_are_its_own_or_unknown():
    known = published_of("RedHatAI/Qwen3.8-27B-speculator.dspark", target("Qwen/Qwen3.8-27B"))
    assert (known.captured_layers, known.captured_layer_ids) == (8, (3, 11, 19, 27, 35, 43, 51, 59))
    assert published_of("RedHatAI/Qwen3-8B-speculator.dflash", target("Qwen/Qwen3-8B")).captured_layer_ids is None


def test_a_named_model_never_takes_the_drafters_of_another_of_its_shape():
    preset = "meta-llama/Llama-3.1-70B-Instruct"
    inputs = TargetInputs(name=preset, config=PRESETS[preset], relation="quantized")
    assert relatives(inputs, target_of(inputs)) == ([], ["meta-llama/Llama-3.3-70B-Instruct"])


def test_every_drafter_of_the_contests_is_known():
    named = {entry["drafter"] for contest in load("contests")["contests"] for entry in contest["entries"]}
    assert named - {None} <= {*LISTINGS, *small_model_ids()}
