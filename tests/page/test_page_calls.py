"""The form's round trip through Python, without a browser."""

import json

import pytest

from dspark_calc import InputError, Scenario, preset_changes, read_permalink, write_permalink, write_scenario
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.page.cards import form_cards
from dspark_calc.page.edits import blank_form, edited, form_of
from dspark_calc.page.form import accepted_scenario
from dspark_calc.page.page_calls import export, more, open_file, text_of_file, update
from dspark_calc.render.blocks import finish
from dspark_calc.scenario import INPUTS
from dspark_calc.scenario.measurements import measurements_of

DEFAULTS = blank_form()
QWEN3_8B = json.dumps(PRESETS["Qwen/Qwen3-8B"], indent=2)
ELEVEN_BILLION = {"hidden_size": "3584", "layers": "48", "heads": "28", "ffn_width": "18944", "vocab_size": "152064"}
FINE_TUNE = {"target.name": "acme/ours", "target.relation": "fine_tune", "target.weight_bits": "4.5"}


def after(*edits, view="train"):
    """The reply to these edits, with all the texts. Each is a set of changes, unless it names another kind."""
    next(update(DEFAULTS, [], view, {}))
    edits = [edit if edit.keys() & {"link", "preset"} else {"changes": edit} for edit in edits]
    reply = next(update(DEFAULTS, edits, view, {}))
    return reply | {"texts": DEFAULTS | reply["texts"]}


def reply_to(changes, view="train"):
    return after(changes, view=view)


def in_manual(numbers):
    return [{f"typed.{name}": text} for name, text in numbers.items()]


def test_refused_text_and_later_edits_reopen_from_the_address_and_the_command_refuses_them():
    typed = {"data.samples": "lots", "data.epochs": "3", "training.disk_tb": "8tb"}
    link = reply_to(typed)["link"]
    reopened = after({"link": link})
    assert reopened["texts"].items() >= typed.items()
    assert list(reopened["problems"]) == ["data.samples"]
    with pytest.raises(InputError, match=r"data\.samples: “lots”"):
        read_permalink(link)


def test_manual_keeps_a_half_typed_shape_and_a_whole_one_loses_the_presets_name():
    half = after(*in_manual(ELEVEN_BILLION), {"data.epochs": "3"})
    assert [half["texts"][f"typed.{name}"] for name in ELEVEN_BILLION] == list(ELEVEN_BILLION.values())
    assert (list(half["problems"]), half["target"]["certainty"]) == (["typed.kv_heads"], "out of date")
    assert "answer" not in half
    whole = after(*in_manual(ELEVEN_BILLION | {"kv_heads": "4"}))
    assert (whole["target"]["name"], whole["target"]["summary"][:5]) == ("Typed model", "11.7B")
    assert after(*in_manual({"layers": "48"}), *in_manual({"layers": "36"}))["link"] == after()["link"]


def test_manual_keeps_a_name_that_the_user_typed():
    for edits in ([FINE_TUNE, {"typed.layers": "48"}], [{"typed.layers": "40"}, FINE_TUNE, {"typed.layers": "48"}]):
        assert after(*edits)["texts"].items() >= FINE_TUNE.items()


def test_the_card_follows_the_target_while_another_field_is_refused():
    assert "48 layers" in after({"data.epochs": "x"}, {"typed.layers": "48"})["target"]["summary"]
    assert after({"data.epochs": "x"}, {"preset": "Qwen3-14B"})["texts"]["typed.layers"] == "40"


def test_only_another_model_in_paste_resets_the_last_ones_inputs():
    start = [{"target-text": QWEN3_8B}, FINE_TUNE]
    assert after(*start, {"target-text": QWEN3_8B + "\n"})["link"] == after(*start)["link"]
    assert after(*start, {"target-text": QWEN3_8B[:-9]}, {"target-text": QWEN3_8B})["link"] == after(*start)["link"]
    corrected = after(*start, {"target-text": QWEN3_8B.replace("12288", "12000")})["texts"]
    assert corrected.items() >= (FINE_TUNE | {"typed.ffn_width": "12000"}).items()
    assert after(*start, {"target-text": json.dumps(PRESETS["Qwen/Qwen3-14B"])})["texts"]["target.relation"] == "same"


def test_a_broken_paste_stays_refused_until_another_target_is_chosen():
    broken = {"target-text": QWEN3_8B[:40]}
    assert "cut off" in after(broken, {"data.epochs": "3"})["problems"]["target-text"]
    chosen = after(broken, {"preset": "Qwen3-14B"})
    assert (chosen["problems"], chosen["texts"]["target-text"]) == ({}, QWEN3_8B[:40])
    assert "Not in use" in chosen["readings"]["target-text"]


@pytest.mark.parametrize("section", ["training", "serving"])
def test_overrides_stay_with_their_device_as_they_were_typed(section):
    typed = {f"{section}.memory_gib": "80 GB", f"{section}.gpu_usd_per_hour": "$2.50/hr"}
    edits = [typed, {"data.epochs": "x"}, {f"{section}.device": "rtx_4090"}]
    assert [after(*edits)["texts"][path] for path in typed] == ["", ""]
    assert after(*edits, {f"{section}.device": "h100_sxm"})["texts"].items() >= typed.items()


@pytest.mark.parametrize("kind", ["scenario", "json", "markdown", "brief"])
def test_every_export_opens_again_wherever_it_is_dropped(kind):
    texts = form_of(Scenario().changed({**preset_changes("Qwen3-8B"), "training.budget_usd": 0}))
    saved = finish(export(texts, kind, "https://example.org/calculator/"))
    assert open_file(saved.encode(), only_if_saved=True) == texts
    assert open_file(saved.replace("\n", "\r\n").encode("utf-16")) == texts


def test_other_files_are_left_to_the_card_that_they_were_dropped_on():
    row = json.dumps({"version": 1, "data": {"prompt": "a", "answer": "b"}})
    tokenizer = json.dumps({"version": "1.0", "model": {"vocab": {"data": 1}}}, indent=2)
    for text in (QWEN3_8B, f"{row}\n{row}", tokenizer, "# HELP vllm:num_requests_running", ""):
        assert open_file(text.encode(), only_if_saved=True) is None
    assert open_file(write_scenario(Scenario()).encode(), only_if_saved=True)
    assert open_file(f"https://example.org/{write_permalink(Scenario())}\n".encode(), only_if_saved=True)


def test_a_dropped_log_is_text_within_the_fields_limit():
    assert text_of_file("a\r\nb\n".encode("utf-16"), "run.log", "serving.log") == "a\nb"
    for data, cause in [(b"GGUF\3\0\0\0", "not a text file"), (b"x" * 200_001, "longer than the limit")]:
        with pytest.raises(InputError, match=cause):
            text_of_file(data, "run.log", "serving.log")


def test_a_button_that_no_longer_applies_says_so_and_leaves_the_form_usable():
    reply = after({"measured.action": "remove:gone"}, view="serve")
    assert "names no measurement" in reply["refusal"]
    assert (reply["problems"], reply["texts"]) == ({}, DEFAULTS)


def test_a_scenario_that_only_the_view_refuses_still_gets_its_own_link():
    reply = reply_to({"drafter.captured_layers": "40"})
    assert list(reply["problems"]) == ["drafter.captured_layers"]
    assert read_permalink(reply["link"]).drafter.captured_layers == 40


def test_problems_that_depend_on_other_fields_come_all_at_once():
    edits = {"data.epochs": "x", "data.mean_tokens": "5000", "drafter.captured_layers": "40", "training.disk_tb": "-1"}
    alone = [reply_to({path: text})["problems"] for path, text in edits.items()]
    assert all(alone)
    assert reply_to(edits)["problems"] == {path: text for problems in alone for path, text in problems.items()}


def test_no_field_is_blamed_for_what_stands_in_for_another():
    assert list(reply_to({"data.max_tokens": "32k!", "data.mean_tokens": "20000"})["problems"]) == ["data.max_tokens"]
    assert list(reply_to({"training.count": "3!", "training.global_batch": "33"})["problems"]) == ["training.count"]


def test_a_choice_shows_its_fields_while_another_field_is_refused():
    assert "training.mfu" in reply_to({"data.epochs": "x"})["hidden"]
    assert "training.mfu" not in reply_to({"data.epochs": "x", "training.trainer": "rule_of_thumb"})["hidden"]


def test_a_new_row_of_links_is_no_error_until_only_some_are_chosen():
    three = {"serving.count": "3", "serving.split": "pipeline"}
    assert reply_to(three | {"serving.link": ","}, "serve")["problems"] == {}
    assert "Entry 2 of 2" in reply_to(three | {"serving.link": "ib_hdr,"}, "serve")["problems"]["serving.link"]


def test_every_input_with_a_group_has_a_control_in_some_view():
    shown = {item for card, views, _ in form_cards() if views for item in (*card.common, *card.rare)}
    assert {path for path, spec in INPUTS.items() if spec.group} <= shown


def test_pasting_the_config_that_the_target_has_changes_nothing():
    start = [{"preset": "Qwen3-8B"}, {"target.relation": "fine_tune"}]
    assert after(*start, {"target-text": QWEN3_8B})["link"] == after(*start)["link"]


def test_another_preset_stays_a_gguf_and_leaves_the_last_ones_drafter_behind():
    start = {"serving.weight_format": "gguf", "serving.drafter": "AngelSlim/Qwen3-8B_eagle3"}
    reply = after({"preset": "Qwen3-8B"}, start, {"preset": "gpt-oss-120b"}, view="serve")
    assert (reply["texts"]["serving.weight_format"], reply["problems"]) == ("gguf", {})


@pytest.mark.parametrize(("typed", "drafted"), [(True, [2, 4]), (False, [2, 3, 4])])
def test_after_edit_a_typed_k_corrects_the_run_and_a_button_s_does_not(typed, drafted):
    speed, k = "serving.speculative_tokens_per_second", "serving.draft_tokens"
    texts = after({k: "3", speed: "88"})["texts"]
    [run] = measurements_of(accepted_scenario(texts))
    edits = [{"measured.action": f"edit:{run.id}"}, {k: "2"}, {speed: "90"}, {k: "4"}, {speed: "70"}]
    for changes in edits:
        texts = edited(texts, {"changes": changes, "typed": typed and "measured.action" not in changes}).texts
    assert sorted(each.draft_tokens for each in measurements_of(accepted_scenario(texts))) == drafted


def test_a_refined_answer_comes_again_in_case_its_first_reply_was_dropped():
    assert "provisional" in after(view="payback")["answer"]
    finish(more("payback", {}))
    assert "provisional" not in finish(more("payback", {"cases": True}))["answer"]


def runs_after_typing(*keystrokes):
    texts = DEFAULTS
    for name, text in keystrokes:
        texts = edited(texts, {"changes": {f"serving.{name}": text}, "typed": True}).texts
    return [(each.draft_tokens, each.tokens_per_second_per_user) for each in measurements_of(accepted_scenario(texts))]


def test_a_k_after_a_speed_describes_it_unless_a_second_speed_follows():
    speed, k = "speculative_tokens_per_second", ("draft_tokens", "4")
    assert runs_after_typing((speed, "368"), k) == [(4, 368)]
    assert runs_after_typing((speed, "368"), k, (speed, "360")) == [(None, 368), (4, 360)]
    assert runs_after_typing(k, (speed, "368"), (speed, "360")) == [(4, 360)]


def test_a_fine_tune_stays_one_across_presets():
    looked_around = after({"target.relation": "fine_tune"}, {"preset": "DeepSeek-V3.2"}, {"preset": "Qwen3-32B"})
    assert looked_around["texts"]["target.relation"] == "fine_tune"
