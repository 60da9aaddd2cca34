import pytest

from dspark_calc.core.errors import InputError
from dspark_calc.page import hub_calls

HF, MS = "huggingface", "modelscope"


def test_a_pasted_address_is_requested_from_its_own_hub():
    request = hub_calls.file_request(
        "https://modelscope.cn/models/a/b", HF, {HF: "https://mirror.example"}, "config.json"
    )
    assert (request["hub"], request["url"]) == (MS, "https://modelscope.cn/models/a/b/resolve/master/config.json")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [({"failure": "timed_out"}, "timed out"), ({"failure": "offline"}, "offline"), ({"status": 429}, "rate limit")],
)
def test_a_failure_offers_pasting(reply, cause):
    with pytest.raises(InputError, match=f"{cause}.*paste"):
        hub_calls.file_reply("a/b", HF, "config.json", reply)


@pytest.mark.parametrize(
    ("model", "hub", "data", "total"),
    [
        ("a/b", HF, b'{"safetensors": {"total": 12}}', 12),
        ("a/b", MS, b'{"Data": {"ModelInfos": {"safetensor": {"model_size": 12}}}}', 12),
        ("a/b/folder", HF, b'{"safetensors": {"total": 12}}', None),
        ("a/b", HF, b'{"safetensors": {"total": "<b>"}}', None),
        ("a/b", HF, b"<html>", None),
    ],
)
def test_the_hubs_own_total(model, hub, data, total):
    assert hub_calls.total_reply(model, hub, data) == total


def test_only_ids_are_suggested():
    assert hub_calls.search_reply(HF, b'[{"id": "a/b"}, {"id": "<img>"}, {"id": 1}, null]') == ["a/b"]
    assert hub_calls.search_reply(MS, b'{"data": {"models": [{"id": "a/b"}]}}') == ["a/b"]
    assert hub_calls.search_reply(HF, b"") == []
