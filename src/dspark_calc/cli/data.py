"""The data subcommand."""

import sys
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from dspark_calc.cli.options import AsJson, Hub, app
from dspark_calc.render.jsonable import json_text
from dspark_calc.render.terminal import print_report


@app.command()
def data(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="JSONL or a JSON array, gzipped or not, or Parquet; or its shards."),
    ],
    tokenizer: Annotated[
        str | None,
        typer.Option(metavar="PATH_OR_ID", help="The target's folder or hub id. Without it, tokens are estimated."),
    ] = None,
    hub: Hub = "huggingface",
    as_json: AsJson = False,
) -> None:
    """Measure a data set's lengths, and what n-gram lookup would gain on its answers."""
    from dspark_calc.loading.data_files import read_data_set
    from dspark_calc.views.data import data_report

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Starting", total=1)
        summary = read_data_set(
            files, tokenizer, hub, progress=lambda stage, share: bar.update(task, description=stage, completed=share)
        )
    if as_json:
        sys.stdout.write(json_text(summary))
    else:
        print_report(data_report(summary))
