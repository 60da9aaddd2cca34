import base64
import json
import zlib
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scenarios import JSON_VALUES, changes

from dspark_calc import InputError, Scenario, preset_changes, read_permalink, write_permalink
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.scenario import INPUTS, PATHS

LINK = write_permalink(Scenario())


def link_of(payload):
    return "#view=train&s=" + base64.urlsafe_b64encode(zlib.compress(payload)).decode()


@given(changes())
def test_a_link_restores_every_input(edits):
    try:
        scenario = Scenario().changed(edits)
    except InputError:
        assume(False)
    assert read_permalink(write_permalink(scenario)) == scenario


def test_a_link_holds_the_defaults_too():
    document = json.loads(zlib.decompress(base64.urlsafe_b64decode(LINK.partition("&s=")[2] + "==")))
    for path, spec in INPUTS.items():
        section, name = path.split(".")
        assert (name in document[section]) == (spec.default is not None and section != "measured")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_link_is_short_enough_for_any_chat(preset):
    assert len(write_permalink(Scenario().changed(preset_changes(preset)))) < 2000


@pytest.mark.parametrize(
    "pasted",
    [f"https://example.org/calc/?s=1{LINK}", LINK[1:], f"<{LINK}>.", f"{LINK[:70]}\r\n {LINK[70:]}"],
    ids=["address", "bare", "bracketed", "wrapped"],
)
def test_a_link_opens_as_people_paste_it(pasted):
    assert read_permalink(pasted) == Scenario()


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        *((LINK[:-cut], "cut off") for cut in (1, 2, 3, 4, 300)),
        (LINK[:200] + LINK[200:210][::-1] + LINK[210:], "damaged"),
        ("#view=train", "holds no scenario"),
        (link_of(b" " * 50_000_000), "larger than the limit"),
        ("#s=" + "A" * 300_000, "longer than the limit"),
        (link_of(b"[" * 100_000), "nested"),
        (link_of(b'{"version": 2}'), "newer release"),
        (link_of(b'{"data": {"epochs": 0}}'), "data.epochs"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_link_is_refused_with_the_cause(link, cause):
    with pytest.raises(InputError, match=cause):
        read_permalink(link)


@given(st.integers(14, len(LINK) - 1), st.text(max_size=3))
def test_damage_never_gives_another_scenario(at, text):
    with suppress(InputError):
        assert read_permalink(LINK[:at] + text + LINK[at + 1 :]) == Scenario()


@given(st.sampled_from(PATHS), JSON_VALUES)
def test_any_value_in_a_link_is_read_or_refused_by_name(path, value):
    section, name = path.split(".")
    try:
        scenario = read_permalink(link_of(json.dumps({section: {name: value}}).encode()))
    except InputError as refusal:
        assert section in str(refusal)
    else:
        assert read_permalink(write_permalink(scenario)).data == scenario.data
