import pytest

from dspark_calc.hubs.addresses import read_address
from dspark_calc.hubs.failures import Failure, HubError, failure_of

NO_MODEL = b'{"Code":10010205001,"Message":"no","Success":false}'
NO_FILE = b'{"Code":10010202001,"Message":"no","Success":false}'


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (("huggingface", 206), None),
        (("huggingface", 401, "GatedRepo"), Failure.GATED),
        (("huggingface", 403), Failure.FORBIDDEN),
        (("huggingface", 403, "", b"Access to this resource is disabled."), Failure.DISABLED),
        (("huggingface", 401), Failure.NO_MODEL),
        (("huggingface", 401, "", b'{"error":"Invalid credentials in Authorization header"}'), Failure.BAD_TOKEN),
        (("huggingface", 404, "RevisionNotFound"), Failure.NO_REVISION),
        (("huggingface", 404, "EntryNotFound"), Failure.NO_FILE),
        (("huggingface", 429), Failure.RATE_LIMITED),
        (("huggingface", 504), Failure.TIMED_OUT),
        (("huggingface", 503), Failure.HUB_FAULT),
        (("modelscope", 200, "", b'{"hidden_size": 1, "Success": false}'), None),
        (("modelscope", 200, "", NO_FILE), Failure.NO_FILE),
        (("modelscope", 500, "", NO_FILE), Failure.NO_FILE),
        (("modelscope", 500, "", b"<html>"), Failure.HUB_FAULT),
        (("modelscope", 404, "", NO_MODEL), Failure.NO_MODEL),
        (("modelscope", 200, "", NO_MODEL), Failure.NO_MODEL),
        (("modelscope", 401), Failure.GATED),
    ],
)
def test_what_a_reply_means(reply, expected):
    assert failure_of(*reply) == expected


def test_each_failure_has_its_own_words_and_offers_another_way():
    messages = {HubError(failure, read_address("a/b"), "config.json", "Paste it.").message for failure in Failure}
    assert len(messages) == len(Failure)
    assert all(message.endswith(". Paste it.") for message in messages)
    assert sum("GGUF" in message for message in messages) == 1
