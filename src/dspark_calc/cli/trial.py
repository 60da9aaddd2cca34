"""The trial subcommand."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dspark_calc.cli.options import AsJson, Given, scenario_command
from dspark_calc.core.errors import InputError

_MOST_MINUTES = 7 * 24 * 60


@scenario_command("trial", "Measure the options that could win on your own engine, and name the winner.")
def trial(
    given: Given,
    prompts: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Your prompts: any data set that `data` reads.")
    ] = None,
    minutes: Annotated[float, typer.Option(metavar="N", help="The most time, without downloads.")] = 30,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Measure this running server. Its key goes in OPENAI_API_KEY."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the commands, downloads and time.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the scenario after each run.")] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let the engine run the Python code in a model's repository.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    from dspark_calc.trial.console import run_in_terminal
    from dspark_calc.trial.setup import Request, has_own_device

    if not 0 < minutes <= _MOST_MINUTES:
        raise InputError(f"--minutes takes a number above 0 and up to {_MOST_MINUTES:,}.")
    request = Request(
        scenario=given.scenario,
        has_device="serving.device" in given.settings or (given.saved is not None and has_own_device(given.scenario)),
        prompt_files=prompts or (),
        minutes=minutes,
        url=url,
        named=given.checkpoints,
        trust_remote_code=trust_remote_code,
        dry_run=dry_run,
    )
    address = (given.saved or "").strip().partition("#")[0]
    page_address = address if address.startswith(("http://", "https://")) else ""
    sys.exit(run_in_terminal(request, page_address, out, as_json=as_json))
