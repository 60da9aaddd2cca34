"""The subcommands that answer for a scenario."""

import sys
from collections.abc import Callable

import dspark_calc
from dspark_calc.cli.options import add_scenario_command
from dspark_calc.render.blocks import finish
from dspark_calc.render.jsonable import json_text
from dspark_calc.render.terminal import print_report, printable
from dspark_calc.scenario import Scenario
from dspark_calc.views.registry import report_of


def _add_view_command(view: str, summary: str, result_of: Callable[[Scenario], object]) -> None:
    def answer(scenario: Scenario, as_json: bool, show: list[str]) -> None:
        if as_json:
            sys.stdout.write(json_text(result_of(scenario)))
        else:
            print_report(report_of(view, scenario), show)

    add_scenario_command(view, summary, answer)


def _export(scenario: Scenario, as_json: bool, _show: list[str]) -> None:
    from dspark_calc.views.export import plan_json, plan_markdown

    sys.stdout.write(printable(finish((plan_json if as_json else plan_markdown)(scenario))))


def _brief(scenario: Scenario) -> None:
    from dspark_calc.views.decide.brief import brief_markdown

    sys.stdout.write(printable(finish(brief_markdown(scenario))))


def _drafter_document(scenario: Scenario) -> object:
    from dspark_calc.views.drafter import scenario_document

    return scenario_document(scenario)


def _link(scenario: Scenario, as_json: bool, _show: list[str]) -> None:
    sys.stdout.write(dspark_calc.write_scenario(scenario) if as_json else f"{dspark_calc.write_permalink(scenario)}\n")


_add_view_command("decide", "Which drafter to use, if any.", dspark_calc.decide)
_add_view_command("target", "The target's parameters, weights and KV cache.", dspark_calc.summarize_target)
_add_view_command("train", "What training costs, and whether it fits.", dspark_calc.plan_training)
_add_view_command("drafter", "Where the parameters of the scenario's drafter live.", _drafter_document)
_add_view_command("serve", "Whether the drafter speeds up serving.", dspark_calc.plan_serving)
_add_view_command("payback", "Whether the drafter pays back.", dspark_calc.plan_payback)
add_scenario_command("export", "The whole plan as Markdown, or as JSON.", _export, _brief)
add_scenario_command("link", "The scenario as a permalink's fragment, or with --json as a scenario file.", _link)
