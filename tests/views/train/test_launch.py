from dspark_calc.core.results import Notice
from dspark_calc.render.blocks import Actions, Code, finish
from dspark_calc.scenario import Scenario
from dspark_calc.views.train.launch import launch_section
from dspark_calc.views.train.questions import questions_section


def blocks(changes):
    return finish(launch_section(Scenario().changed(changes)).later())


def test_files_download_and_steps_are_numbered():
    shown = blocks({})
    code = [block for block in shown if isinstance(block, Code)]
    assert [block.file_name for block in code if block.file_name] == [
        "settings.sh",
        "drafter_config.py",
        "serving.json",
    ]
    assert [block.title for block in code[6:8]] == ["4. Build the cache", "5. Train"]
    assert "fill in DATA, WORK:" in shown[0].text


def test_a_problem_comes_before_all_else():
    first = blocks({"training.trainer": "specforge", "training.capture": "online", "training.capture_gpus": 0})[0]
    assert isinstance(first, Notice)
    assert first.level == "problem"


def test_the_rule_of_thumb_offers_trainers_that_launch():
    [offer] = [block for block in blocks({"training.trainer": "rule_of_thumb"}) if isinstance(block, Actions)]
    assert len(offer.actions) == 4
    assert all(any(isinstance(block, Code) for block in blocks(action.changes)) for action in offer.actions)


def test_each_question_is_a_fold_of_its_own():
    questions = questions_section().blocks
    assert len({question.id for question in questions}) == 7
    assert all(question.folded and question.blocks and question.title.endswith("?") for question in questions)
