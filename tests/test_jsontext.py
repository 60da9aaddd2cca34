import pytest

from dspark_calc import InputError, open_scenario
from dspark_calc.core.jsontext import read_json_object


def test_a_scenario_that_repeats_a_section_is_refused(tmp_path):
    (path := tmp_path / "plan.json").write_text('{"data": {"epochs": 3}, "data": {"samples": 9}}')
    with pytest.raises(InputError, match="has the key “data” twice"):
        open_scenario(path)


def test_repeats_that_agree_lose_nothing():
    assert read_json_object('{"a": [1], "a": [1]}', "It", 99) == {"a": [1]}


def test_the_limit_counts_bytes():
    with pytest.raises(InputError, match="larger than the limit"):
        read_json_object('{"a": "' + "字" * 40 + '"}', "It", 99)
