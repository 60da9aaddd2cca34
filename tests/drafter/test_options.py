"""Small relatives, added checkpoints, and drafters that a search finds."""

import json
from copy import deepcopy

import pytest
from fake_checkpoints import header_file, write_files
from fake_gguf import qwen3_4b, qwen3_4b_drafter
from native_hub import clients_on_mock_hub

from dspark_calc import InputError, Scenario, preset_changes, read_permalink, write_permalink
from dspark_calc.catalog import load
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.drafter.methods import METHODS
from dspark_calc.drafter.methods.draft_model import catalog_model
from dspark_calc.loading.checkpoints import with_checkpoint, with_hub_drafters
from dspark_calc.serving import plan_serving, quick_plan
from dspark_calc.serving.drafters import free_candidates
from tools import refresh_drafters

SMALL = load("drafter_families")["models"]
QWEN3_32B = Scenario().changed(preset_changes("Qwen3-32B"))
DFLASH = PRESETS["Qwen/Qwen3-4B"] | {
    "architectures": ["DFlashDraftModel"],
    "num_hidden_layers": 5,
    "num_target_layers": 36,
    "block_size": 16,
    "dflash_config": {"target_layer_ids": [1, 9, 17, 25, 33]},
}
EAGLE3 = PRESETS["Qwen/Qwen3-4B"] | {
    "architectures": ["LlamaForCausalLMEagle3"],
    "num_hidden_layers": 1,
    "draft_vocab_size": 32_000,
    "max_position_embeddings": 2048,
}


def ids(scenario, kind):
    return [candidate.id for candidate in free_candidates(scenario) if candidate.kind == kind]


def as_bytes(config):
    return json.dumps(config).encode()


@pytest.mark.parametrize(
    ("id", "params"),
    [
        ("Qwen/Qwen2.5-0.5B-Instruct", 494_032_768),
        ("Qwen/Qwen2.5-3B-Instruct", 3_085_938_688),
        ("Qwen/Qwen3-1.7B", 1_720_574_976),
        ("meta-llama/Llama-3.2-1B-Instruct", 1_235_814_400),
        ("meta-llama/Llama-3.1-8B-Instruct", 8_030_261_248),
        ("google/gemma-2-2b-it", 2_614_341_888),
        ("google/gemma-3-1b-it", 999_885_952),
        ("google/gemma-3-270m-it", 268_098_176),
        ("mistralai/Mistral-7B-Instruct-v0.3", 7_248_023_552),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", 7_615_616_512),
    ],
)
def test_a_small_models_shape_gives_its_published_count(id, params):
    """From keras-hub's presets, the distilled model's by its base. Llama 3.2's was counted by transformers."""
    assert catalog_model(id).params == params


@pytest.mark.parametrize("id", SMALL)
def test_the_sizes_that_choose_relatives_are_those_of_the_shapes(id):
    model = catalog_model(id).model
    assert (model.matmul_params, model.vocab_size) == (SMALL[id]["params"], SMALL[id]["vocab_size"])


@pytest.mark.parametrize(
    ("like", "name", "relatives"),
    [
        ("Qwen/Qwen3-32B", "acme/support-bot", ["Qwen/Qwen3-0.6B", "Qwen/Qwen3-1.7B", "Qwen/Qwen3-4B"]),
        ("Qwen/Qwen3-30B-A3B", "Qwen/Qwen3-30B-A3B", ["Qwen/Qwen3-0.6B"]),
        ("Qwen/Qwen3-0.6B", "Qwen/Qwen3-0.6B", []),
        (
            "Qwen/Qwen2.5-7B-Instruct",
            "me/coder-7b",
            [f"Qwen/Qwen2.5-Coder-{size}-Instruct" for size in ("0.5B", "1.5B")],
        ),
        ("meta-llama/Llama-3.1-8B-Instruct", "mine", ["meta-llama/Llama-3.2-1B-Instruct"]),
        ("HuggingFaceTB/SmolLM2-360M-Instruct", "smollm2-q8_0.gguf", ["HuggingFaceTB/SmolLM2-135M-Instruct"]),
        ("openai/gpt-oss-20b", "openai/gpt-oss-20b", []),
    ],
)
def test_smaller_relatives_are_offered_whatever_the_model_is_called(like, name, relatives):
    config = PRESETS.get(like) or SMALL[like]["config"]
    assert ids(Scenario().changed({"target.name": name, "target.config": config}), "draft_model") == relatives


def small_config(id, **changes):
    return (PRESETS.get(id) or SMALL[id]["config"]) | changes


QWEN, LLAMA = "Qwen/Qwen2.5-0.5B-Instruct", "meta-llama/Llama-3.2-1B-Instruct"
LLAMA_8B, EVERY_ENGINE = small_config("meta-llama/Llama-3.1-8B-Instruct"), ["llama_cpp", "sglang", "vllm"]


@pytest.mark.parametrize(
    ("name", "target", "small", "engines", "is_unsure"),
    [
        ("mine", PRESETS["Qwen/Qwen3-8B"], small_config("Qwen/Qwen3-0.6B"), EVERY_ENGINE, False),
        ("mine", PRESETS["Qwen/Qwen3-8B"], small_config(QWEN), ["vllm"], False),
        ("mine", PRESETS["Qwen/Qwen3-8B"], small_config(LLAMA, vocab_size=151_900), [], False),
        ("mine", PRESETS["Qwen/Qwen3-8B"], small_config(LLAMA, vocab_size=151_936), EVERY_ENGINE, True),
        ("meta-llama/Meta-Llama-3-8B", LLAMA_8B, small_config(LLAMA), ["vllm"], False),
        ("meta-llama/Llama-3.1-8B", LLAMA_8B, small_config(LLAMA), EVERY_ENGINE, False),
    ],
)
def test_a_small_model_runs_only_where_its_tokens_pass(name, target, small, engines, is_unsure):
    added = {"acme/small": {"hub": "huggingface", "config": small}}
    pair = Scenario().changed(
        {"target.name": name, "target.config": target, "ledger.added": added, "serving.drafter": "acme/small"}
    )
    plans = {engine: plan_serving(pair.changed({"serving.engine": engine})) for engine in EVERY_ENGINE}
    assert [engine for engine, plan in plans.items() if plan.runs] == engines
    assert ("engine_vocabulary_unsure" in [notice.code for notice in plans["llama_cpp"].notices]) == is_unsure


def test_a_small_models_weights_and_cache_count_against_memory():
    plain, small = (quick_plan(QWEN3_32B.changed({"serving.drafter": id})) for id in ("none", "Qwen/Qwen3-1.7B"))
    assert (small.drafter.method_id, small.drafter.loaded_params) == ("draft_model", 1_720_574_976)
    assert small.drafter.network.kv_bytes(1) == 28 * 2 * 8 * 128 * 2
    assert small.memory.max_users < 0.6 * plain.memory.max_users


def test_an_unknown_id_is_refused_and_never_taken_for_a_similar_one():
    with pytest.raises(InputError, match=r"not in the catalog.*--checkpoint"):
        quick_plan(QWEN3_32B.changed({"serving.drafter": "AngelSlim/Qwen3-32B"}))


def test_several_checkpoints_are_options_and_stay_in_the_link(tmp_path):
    files = {
        "config.json": as_bytes(PRESETS["Qwen/Qwen3-0.6B"]),
        "model.safetensors": header_file({"w": ("BF16", [4])}),
    }
    qwen3_4b(tmp_path / "small.gguf")
    scenario = with_checkpoint(
        with_checkpoint(QWEN3_32B, write_files(tmp_path / "tiny", files)), tmp_path / "small.gguf"
    )
    reopened = read_permalink(write_permalink(scenario))
    assert (reopened, ids(reopened, "draft_model")[-2:]) == (scenario, ["./tiny", "./small.gguf"])
    folder, gguf = (quick_plan(reopened.changed({"serving.drafter": id})).drafter for id in ("./tiny", "./small.gguf"))
    assert (folder.params, folder.path) == (596_049_920, str(tmp_path / "tiny"))
    assert (gguf.params, gguf.path, gguf.layout) == (4_022_468_096, str(tmp_path / "small.gguf"), "gguf")


def test_two_checkpoints_of_one_name_are_both_kept(tmp_path):
    scenario = Scenario()
    for folder, markov in (("a", True), ("b", False), ("a", True)):
        (tmp_path / folder).mkdir(exist_ok=True)
        qwen3_4b_drafter(tmp_path / folder / "drafter.gguf", markov=markov)
        scenario = with_checkpoint(scenario, tmp_path / folder / "drafter.gguf")
    added = [(each.id, each.method.id) for each in free_candidates(scenario) if each.added]
    assert added == [("./drafter.gguf", "dspark"), ("./drafter.gguf (2)", "dflash")]


def test_a_checkpoint_for_another_model_does_not_run(tmp_path):
    qwen3_4b_drafter(tmp_path / "drafter.gguf")
    assert quick_plan(with_checkpoint(Scenario(), tmp_path / "drafter.gguf")).drafter.notices == ()
    plan = quick_plan(with_checkpoint(QWEN3_32B, tmp_path / "drafter.gguf"))
    assert not plan.runs
    assert "hidden size is 2,560, not 5,120" in plan.drafter.notices[0].facts["faults"]


def test_a_converted_copy_on_a_disk_has_its_originals_figures(tmp_path):
    qwen3_4b_drafter(tmp_path / "dspark_qwen3_4b_block7-Q8_0.gguf")
    drafter = quick_plan(with_checkpoint(Scenario(), tmp_path / "dspark_qwen3_4b_block7-Q8_0.gguf")).drafter
    assert drafter.listing.id == "deepseek-ai/dspark_qwen3_4b_block7"


def test_a_models_weights_without_its_config_are_not_served_as_a_drafter(tmp_path):
    write_files(tmp_path, {"model.safetensors": header_file({"layers.0.mlp.up_proj.weight": ("BF16", [4, 4])})})
    with pytest.raises(InputError, match="no drafter's"):
        quick_plan(with_checkpoint(Scenario(), tmp_path))


@pytest.mark.parametrize(
    "added",
    [
        {"a/b": {"hub": ""}},
        {"ngram": {"hub": "", "config": {}}},
        {"a/b": {"hub": "", "totals": {"params": 1}}},
        {"a/b": 1},
    ],
)
def test_a_links_added_checkpoints_are_checked(added):
    with pytest.raises(InputError, match="not added checkpoints"):
        Scenario().changed({"ledger.added": added})


def test_a_search_adds_the_new_drafters_whose_shapes_agree(tmp_path):
    configs = {
        "acme/Qwen3-4B-DFlash": DFLASH,
        "acme/Qwen3-4B-eagle3": EAGLE3,
        "z-lab/Qwen3-4B-DFlash-b16": DFLASH,
        "wide/Qwen3-4B-DFlash": DFLASH | {"hidden_size": 4096},
        "deep/Qwen3-4B-DFlash": DFLASH | {"num_target_layers": 40},
        "broken/Qwen3-4B-DFlash": DFLASH | {"block_size": "many"},
        "chat/Qwen3-4B-assistant": PRESETS["Qwen/Qwen3-4B"],
    }
    with clients_on_mock_hub(tmp_path) as hub:
        for id, config in configs.items():
            hub.add(id, {"config.json": as_bytes(config)})
        scenario = with_hub_drafters(Scenario())
    assert (set(scenario.ledger.added), scenario.serving.drafter) == (set(list(configs)[:2]), "auto")
    dflash, listed, eagle3 = (
        quick_plan(scenario.changed({"serving.drafter": id}))
        for id in ("acme/Qwen3-4B-DFlash", "z-lab/Qwen3-4B-DFlash-b16", "acme/Qwen3-4B-eagle3")
    )
    assert (dflash.drafter.params, dflash.drafter.block_size) == (listed.drafter.params, 15)
    assert (dflash.drafter.captured_layer_ids, listed.drafter.captured_layer_ids) == ((1, 9, 17, 25, 33), None)
    assert dflash.runs and dflash.speedup < listed.speedup
    assert (eagle3.drafter.draft_vocab, eagle3.drafter.context_limit_tokens) == (32_000, 2048)


def test_a_refresh_adds_rows_and_fills_gaps_but_overwrites_nothing():
    catalog = deepcopy(load("drafter_listings"))
    assert refresh_drafters.written(catalog) == refresh_drafters.CATALOG.read_text(encoding="utf-8")
    configs = {"acme/new": DFLASH, "z-lab/Qwen3-4B-DFlash-b16": DFLASH | {"block_size": 8}, "acme/no": {}}
    said = list(
        refresh_drafters.refresh(catalog, "Qwen/Qwen3-4B", {id: as_bytes(each) for id, each in configs.items()})
    )
    rows = {row["id"]: row for row in catalog["drafters"]}
    new, known = rows["acme/new"], rows["z-lab/Qwen3-4B-DFlash-b16"]
    assert (new["method"], new["format"], catalog["sources"][new["source"]]) == (
        "dflash",
        "z-lab",
        "https://huggingface.co/acme/new",
    )
    assert (known["block_size"], known["captured_layer_ids"], "acme/no" in rows) == (15, [1, 9, 17, 25, 33], False)
    assert len(said) == 2 and "block_size 7, and the catalog 15" in said[1]


@pytest.mark.parametrize("method_id", [*METHODS, "medusa"])
def test_a_link_may_name_any_method_for_a_checkpoint(tmp_path, method_id):
    qwen3_4b_drafter(tmp_path / "drafter.gguf")
    scenario = with_checkpoint(Scenario(), tmp_path / "drafter.gguf")
    ((id, record),) = scenario.ledger.added.items()
    added = {id: record | {"totals": record["totals"] | {"method_id": method_id}}}
    assert quick_plan(scenario.changed({"ledger.added": added})).drafter.method.has_weights
