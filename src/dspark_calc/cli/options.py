"""The command itself, and the options that its subcommands share."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from inspect import Signature, signature
from typing import Annotated, Any

import typer

import dspark_calc
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measurements import LENGTH, LOG, RATE, SPECULATIVE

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


@dataclass(frozen=True)
class Given:
    """What the scenario options came to."""

    scenario: Scenario
    checkpoints: tuple[str, ...]
    """The id of the option that each --checkpoint added."""
    settings: frozenset[str]
    """The inputs that --set named."""
    saved: str | None
    """The --scenario as it was typed."""


def scenario_command(name: str, summary: str) -> Callable[[Callable[..., None]], None]:
    """Add a subcommand. Its function takes a `Given`, and then any options of its own."""

    def add(answer: Callable[..., None]) -> None:
        shared, (_, *own) = signature(_given).parameters, signature(answer).parameters.values()

        def command(**options: Any) -> None:
            answer(_given(**{option: options.pop(option) for option in shared}), **options)

        command.__signature__ = Signature([*shared.values(), *own])  # type: ignore[attr-defined]
        app.command(name, help=summary)(command)

    return add


def _given(
    config: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A config.json, a model folder or -. Give it again for a drafter's."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="ID", help="A model's id or address on a hub.")] = None,
    hub: Hub = "huggingface",
    preset: Annotated[str | None, typer.Option(metavar="ID", help="A built-in target; needs no network.")] = None,
    scenario: Annotated[str | None, typer.Option(metavar="FILE_OR_PERMALINK", help="Start from this scenario.")] = None,
    checkpoint: Annotated[
        list[str] | None, typer.Option(metavar="PATH_OR_ID", help="Add a drafter from its files. May be repeated.")
    ] = None,
    find_drafters: Annotated[
        bool, typer.Option("--find-drafters", help="Search the hub for this model's drafters, and add them.")
    ] = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="SECTION.FIELD=VALUE", help="Change one input.")
    ] = None,
    use: Annotated[
        str | None, typer.Option(metavar="OPTION_ID", help="Take one of decide's options, as the page's Use does.")
    ] = None,
) -> Given:
    from_files = [dspark_calc.config_file_changes(location) for location in config or []]
    built = _with_target(scenario, from_files, model, hub, preset)
    checkpoints = []
    for location in checkpoint or []:
        from dspark_calc.loading.checkpoints import with_checkpoint

        built = with_checkpoint(built, location, hub)
        checkpoints.append(built.serving.drafter)
    typed = dict(map(_setting, settings or []))
    # A drafter's results are those of the option that --use names, so they wait for it.
    results = () if use is None else (LOG, LENGTH, RATE, SPECULATIVE)
    built = built.changed({path: text for path, text in typed.items() if path not in results})
    if find_drafters:
        from dspark_calc.loading.checkpoints import with_hub_drafters

        built = with_hub_drafters(built, hub)
    if use is not None:
        built = _using(built, use, typed)
    return Given(built, tuple(checkpoints), frozenset(typed), scenario)


def _using(scenario: Scenario, option_id: str, typed: dict[str, str]) -> Scenario:
    """The option is found for the scenario as set, and what --set names stays as typed."""
    from dspark_calc.decision import option_named
    from dspark_calc.render.formats import notice_text

    return scenario.changed({**option_named(scenario, option_id, notice_text).changes, **typed})


def _with_target(
    saved: str | None, from_files: list[Changes], model: str | None, hub: str, preset: str | None
) -> Scenario:
    scenario = Scenario() if saved is None else dspark_calc.open_scenario(saved)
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
