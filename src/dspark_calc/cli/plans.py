"""The subcommands that answer for a scenario."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

import dspark_calc
from dspark_calc.cli.options import AsJson, Given, Show, scenario_command
from dspark_calc.core.errors import InputError
from dspark_calc.render.blocks import finish
from dspark_calc.render.jsonable import json_text
from dspark_calc.render.terminal import print_report, printable
from dspark_calc.scenario import Scenario
from dspark_calc.views.registry import report_of


def _add_view_command(view: str, summary: str, result_of: Callable[[Scenario], object]) -> None:
    @scenario_command(view, summary)
    def answer(given: Given, show: Show = None, as_json: AsJson = False) -> None:
        if as_json:
            sys.stdout.write(json_text(result_of(given.scenario)))
        else:
            print_report(report_of(view, given.scenario), show or [])


def _drafter_document(scenario: Scenario) -> object:
    from dspark_calc.views.drafter import scenario_document

    return scenario_document(scenario)


_add_view_command("decide", "Which drafter to use, if any.", dspark_calc.decide)
_add_view_command("target", "The target's parameters, weights and KV cache.", dspark_calc.summarize_target)
_add_view_command("train", "What training costs, and whether it fits.", dspark_calc.plan_training)
_add_view_command("drafter", "Where the parameters of the scenario's drafter live.", _drafter_document)
_add_view_command("serve", "Whether the drafter speeds up serving.", dspark_calc.plan_serving)
_add_view_command("payback", "Whether the drafter pays back.", dspark_calc.plan_payback)

# These two print everything anyway, and take --show so that one set of options suits every command.
_IgnoredShow = Annotated[list[str] | None, typer.Option("--show", hidden=True)]


@scenario_command("export", "The whole plan as Markdown, or as JSON.")
def _export(
    given: Given,
    as_json: AsJson = False,
    brief: Annotated[bool, typer.Option("--brief", help="Only the recommendation, on one page.")] = False,
    _show: _IgnoredShow = None,
) -> None:
    from dspark_calc.views.decide.brief import brief_markdown
    from dspark_calc.views.export import plan_json, plan_markdown

    if brief and as_json:
        raise InputError("--brief goes only without --json.")
    write = brief_markdown if brief else plan_json if as_json else plan_markdown
    sys.stdout.write(printable(finish(write(given.scenario))))


@scenario_command("link", "The scenario as a permalink's fragment, or with --json as a scenario file.")
def _link(given: Given, as_json: AsJson = False, _show: _IgnoredShow = None) -> None:
    scenario = given.scenario
    sys.stdout.write(dspark_calc.write_scenario(scenario) if as_json else f"{dspark_calc.write_permalink(scenario)}\n")
