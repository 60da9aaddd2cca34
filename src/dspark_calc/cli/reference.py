"""The subcommands that take no scenario: accuracy, inputs and site."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dspark_calc.cli.options import AsJson, Show, app
from dspark_calc.render.jsonable import json_text
from dspark_calc.render.terminal import print_report
from dspark_calc.scenario import Scenario
from dspark_calc.views.registry import report_of


@app.command()
def accuracy(show: Show = None, as_json: AsJson = False) -> None:
    """Our predictions beside measurements."""
    if as_json:
        from dspark_calc.views.accuracy import accuracy_document

        sys.stdout.write(json_text(accuracy_document()))
    else:
        print_report(report_of("accuracy", Scenario()), show or [])


@app.command()
def inputs(as_schema: Annotated[bool, typer.Option("--json", help="Print the JSON schema instead.")] = False) -> None:
    """Every input, with its default and its limits."""
    if as_schema:
        from pydantic import TypeAdapter

        sys.stdout.write(json_text(TypeAdapter(Scenario).json_schema()))
    else:
        print_report(report_of("inputs", Scenario()))


@app.command()
def site(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to build.")] = Path("dist"),
    serve: Annotated[bool, typer.Option("--serve", help="Then serve it on this machine.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    hub_endpoint: Annotated[
        list[str] | None, typer.Option(metavar="NAME=URL", help="Send the page's hub requests to a mirror.")
    ] = None,
) -> None:
    """Build the static page."""
    from dspark_calc.site import build_site, serve_site

    build_site(out, {name: url for name, _, url in (pair.partition("=") for pair in hub_endpoint or [])})
    if serve:
        serve_site(out, port)
