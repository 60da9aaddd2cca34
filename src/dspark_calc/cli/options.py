"""The command itself, and the options that its subcommands share."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

import dspark_calc
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.scenario import Scenario

app = typer.Typer(
    help="Which speculative-decoding drafter to use, what training one costs, and whether it is faster and pays back.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Hub = Annotated[str, typer.Option(metavar="NAME", help="huggingface or modelscope.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Show = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Also print a folded section, or all of them.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dspark-calc {version('dspark-calc')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def add_scenario_command(
    name: str,
    summary: str,
    answer: Callable[[Scenario, bool, list[str]], None],
    answer_briefly: Callable[[Scenario], None] | None = None,
) -> None:
    @app.command(name, help=summary)
    def command(
        config: Annotated[
            list[str] | None,
            typer.Option(metavar="FILE", help="A config.json, a model folder or -. Give it again for a drafter's."),
        ] = None,
        model: Annotated[str | None, typer.Option(metavar="ID", help="A model's id or address on a hub.")] = None,
        hub: Hub = "huggingface",
        preset: Annotated[str | None, typer.Option(metavar="ID", help="A built-in target; needs no network.")] = None,
        scenario: Annotated[
            str | None, typer.Option(metavar="FILE_OR_PERMALINK", help="Start from this scenario.")
        ] = None,
        checkpoint: Annotated[
            str | None, typer.Option(metavar="PATH_OR_ID", help="Take the drafter to count and serve from its files.")
        ] = None,
        settings: Annotated[
            list[str] | None, typer.Option("--set", metavar="SECTION.FIELD=VALUE", help="Change one input.")
        ] = None,
        show: Show = None,
        as_json: AsJson = False,
        brief: bool = typer.Option(
            False, "--brief", help="Only the recommendation, on one page.", hidden=not answer_briefly
        ),
    ) -> None:
        if brief and (as_json or not answer_briefly):
            raise InputError("--brief goes only with export, and without --json.")
        built = _with_target(scenario, config or [], model, hub, preset)
        if checkpoint is not None:
            built = built.changed({**dspark_calc.read_checkpoint(checkpoint, hub).changes, "serving.drafter": "ledger"})
        built = built.changed(dict(map(_setting, settings or [])))
        if brief and answer_briefly:
            answer_briefly(built)
        else:
            answer(built, as_json, show or [])


def _with_target(saved: str | None, configs: list[str], model: str | None, hub: str, preset: str | None) -> Scenario:
    scenario = Scenario() if saved is None else dspark_calc.open_scenario(saved)
    from_files = [dspark_calc.config_file_changes(config) for config in configs]
    targets = sum("target.config" in changes for changes in from_files) + (model is not None) + (preset is not None)
    if targets > 1:
        raise InputError("Name one target, with only one of --config, --model and --preset.")
    if from_files and not targets and saved is None:
        raise InputError(
            "This is a drafter's config: it gives the recipe, but no target. "
            "Name its target too, with a second --config, --model or --preset."
        )
    if model is not None:
        scenario = scenario.changed(dspark_calc.model_changes(model, hub))
    if preset is not None:
        scenario = scenario.changed(dspark_calc.preset_changes(preset))
    # A new target resets the drafter's shape, so a drafter's config goes last.
    for changes in sorted(from_files, key=lambda changes: "target.config" not in changes):
        scenario = scenario.changed(changes)
    return scenario


def _setting(setting: str) -> tuple[str, str]:
    path, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"--set takes SECTION.FIELD=VALUE, such as data.epochs=3, not {quoted(setting)}.")
    return path.strip(), value
