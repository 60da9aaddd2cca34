import json
import os
import sys

import pytest
from mock_hub import Padded
from native_hub import clients_on_mock_hub

from dspark_calc.core.errors import InputError
from dspark_calc.hubs.addresses import read_address
from dspark_calc.hubs.clients import fetch_config, open_repository, search_drafters
from dspark_calc.hubs.failures import Failure, HubError

CONFIG = b'{"hidden_size": 64}'
TOKEN_VARIABLES = {"huggingface": "HF_TOKEN", "modelscope": "MODELSCOPE_API_TOKEN"}
both_hubs = pytest.mark.parametrize("name", ["huggingface", "modelscope"])


@pytest.fixture
def hub(tmp_path):
    with clients_on_mock_hub(tmp_path) as mock:
        yield mock


def failure(model, name):
    with pytest.raises(HubError) as caught:
        fetch_config(model, name)
    assert "--config" in caught.value.message
    return caught.value.failure


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "model_type"),
    [("openai-community/gpt2", "gpt2"), ("https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct", "llama")],
)
def test_real_configs_come_from_hugging_face(model, model_type):
    model_id, config = fetch_config(model)
    assert model.endswith(model_id)
    assert json.loads(config)["model_type"] == model_type


@both_hubs
def test_a_config_comes_from_the_mirror_at_its_revision(hub, name, capfd):
    hub.add("acme/model", {"config.json": CONFIG}, revisions={"v2": {"config.json": b"{}"}})
    assert fetch_config("acme/model", name) == ("acme/model", CONFIG)
    assert fetch_config("acme/model@v2", name) == ("acme/model", b"{}")
    assert {request.hub for request in hub.requests} == {name}
    assert capfd.readouterr() == ("", "")


@both_hubs
def test_the_login_opens_a_gated_model(hub, name, monkeypatch):
    hub.add("acme/gated", {"config.json": CONFIG}, token="secret")
    assert failure("acme/gated", name) == Failure.GATED
    monkeypatch.setenv(TOKEN_VARIABLES[name], "secret")
    monkeypatch.setattr("modelscope_hub.config._default_config", None)
    assert fetch_config("acme/gated", name)[1] == CONFIG


@both_hubs
def test_the_cache_answers_when_the_hub_does_not(hub, name):
    model = hub.add("acme/model", {"config.json": CONFIG})
    fetch_config("acme/model", name)
    model.status = 503
    assert fetch_config("acme/model", name)[1] == CONFIG


@both_hubs
def test_a_missing_model_is_told_from_a_missing_config(hub, name):
    hub.add("acme/model-GGUF", {"model.gguf": b"GGUF"})
    assert failure("acme/nothing", name) == Failure.NO_MODEL
    assert failure("acme/model-GGUF", name) == Failure.NO_FILE


@both_hubs
def test_a_rate_limit_is_named(hub, name):
    hub.add("acme/busy", {"config.json": CONFIG}, status=429)
    assert failure("acme/busy", name) == Failure.RATE_LIMITED


@both_hubs
def test_a_search_brings_the_configs_of_this_models_drafters(hub, name):
    own = ["a/Qwen3-4B-speculator.dspark", "b/dflash_qwen3_4b_block7", "c/EAGLE-3-Qwen3-4B-Instruct"]
    for model in [*own, "Qwen/Qwen3-4B", "a/Qwen3-4B-Coder", "a/Qwen3-14B-DFlash", "a/Qwen3.5-4B-DFlash"]:
        hub.add(model, {"config.json": CONFIG})
    hub.add("a/Qwen3-4B-DFlash-GGUF", {"model.gguf": b"GGUF"})
    hub.add("gated/Qwen3-4B-DFlash", {"config.json": CONFIG}, token="secret")
    assert search_drafters("Qwen/Qwen3-4B-AWQ", name) == dict.fromkeys(own, CONFIG)
    hub.add("busy/Qwen3-4B-DFlash", {"config.json": CONFIG}, status=429)
    with pytest.raises(HubError, match="rate limit"):
        search_drafters("Qwen/Qwen3-4B", name)


def test_offline_mode_is_respected(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert failure("acme/model", "huggingface") == Failure.OFFLINE
    assert not hub.requests


def test_a_failure_inside_http_200_is_neither_returned_nor_cached(hub):
    model = hub.add("acme/model", {}, missing_file_status=200)
    assert failure("acme/model", "modelscope") == Failure.NO_FILE
    model.files["config.json"] = CONFIG
    assert fetch_config("acme/model", "modelscope")[1] == CONFIG


def test_the_cloud_internal_lookup_is_turned_off(hub, monkeypatch):
    monkeypatch.delenv("MODELSCOPE_DOWNLOAD_INTRA_CLOUD")
    open_repository(read_address("acme/model", "modelscope"), "")
    assert os.environ["MODELSCOPE_DOWNLOAD_INTRA_CLOUD"] == "false"


def test_a_missing_modelscope_client_says_how_to_install_it(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "modelscope.hub.file_download", None)
    with pytest.raises(InputError, match="pip install modelscope"):
        fetch_config("acme/model", "modelscope")


@both_hubs
def test_weights_stay_on_a_server_that_ignores_range(hub, name, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLES[name], "secret")
    hub.add("acme/model", {"model.safetensors": Padded(b"0123456789", 10**11)}, ignore_range=True)
    assert open_repository(read_address("acme/model", name), "").read_start("model.safetensors", 8) == b"01234567"
    assert hub.requests[-1].sent_bytes < 50e6
    assert "authorization" not in hub.requests[-1].headers
