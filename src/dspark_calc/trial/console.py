"""A trial at the terminal: what it will do, its progress, its file and its result."""

import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.loading.files import open_scenario
from dspark_calc.render.formats import duration, plural
from dspark_calc.render.jsonable import json_text
from dspark_calc.render.terminal import print_report, printable
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.document import write_scenario
from dspark_calc.scenario.measurements import measurements_of
from dspark_calc.trial.preview import preview_of
from dspark_calc.trial.processes import STOP_SIGNALS
from dspark_calc.trial.record import Setting
from dspark_calc.trial.report import preview_report, run_line, setting_name, trial_report
from dspark_calc.trial.result import Trial, trial_after
from dspark_calc.trial.running_server import is_unchosen, measure_running_server, option_id
from dspark_calc.trial.setup import Ready, Request, ready_for

NOTHING_MEASURED, INTERRUPTED = 1, 130


def run_in_terminal(request: Request, page_address: str, out: Path | None, *, as_json: bool) -> int:
    """The exit status. Only the result goes to standard output."""
    for each in STOP_SIGNALS:
        # nohup leaves SIGHUP ignored, and so it stays.
        if signal.getsignal(each) is not signal.SIG_IGN or each == signal.SIGINT:
            signal.signal(each, signal.default_int_handler)
    _refuse_to_erase(out, request.scenario)
    if out and not out.expanduser().parent.is_dir():
        raise InputError(f"Cannot write {quoted(str(out))}: there is no such folder.")
    ready = ready_for(request)
    if request.dry_run:
        _show_plan(ready, as_json=as_json)
        return 0
    with redirect_stdout(sys.stderr):
        has_steps = _show_plan(ready)
        if has_steps and sys.stdin and sys.stdin.isatty():
            typer.confirm("\nDownload and prepare these as they are needed?", abort=True)
    _save(ready.search.record.start, out)
    trial = _run(ready, page_address, out)
    if as_json:
        sys.stdout.write(json_text(trial))
    else:
        print_report(trial_report(trial, str(out or "")))
    _save(trial.scenario, out)
    return INTERRUPTED if trial.stopped == "interrupted" else 0 if trial.recommended else NOTHING_MEASURED


def _show_plan(ready: Ready, *, as_json: bool = False) -> bool:
    """Whether anything must be downloaded or converted."""
    scenario = ready.search.record.start
    preview = preview_of(ready)
    if as_json:
        sys.stdout.write(json_text(preview))
    elif endpoint := ready.servers.running_at:
        measured = f"{quoted(ready.servers.model)} at {endpoint.url}"
        option = "the baseline, unless it drafts" if is_unchosen(scenario) else f"the option {option_id(scenario)}"
        print(printable(f"It measures {measured} as {option}. --use names another option."))
    else:
        print_report(preview_report(preview, scenario))
    return bool(preview.steps)


def _run(ready: Ready, page_address: str, out: Path | None) -> Trial:
    console, search, servers = Console(stderr=True, highlight=False), ready.search, ready.servers
    name = "The server"

    def say(text: str) -> None:
        console.print(Text(printable(text)), soft_wrap=True)

    def time_left() -> str:
        return f"{duration(max(servers.seconds_left, 0))} left"

    def before_run(setting: Setting) -> None:
        nonlocal name
        name = setting_name(setting)

    def after_run(setting: Setting) -> None:
        _save(search.record.scenario, out)
        run = next(run for run in search.record.runs if run.setting == setting)
        say(f"[{time_left()}] {run_line(run)}")

    say("")
    with console.status("Starting") as status:
        search.before_run, search.after_run = before_run, after_run
        servers.show = lambda doing: status.update(Text(printable(f"[{time_left()}] {name}: {doing}")))
        servers.start_the_clock()
        if servers.running_at:
            return measure_running_server(ready, page_address)
        stopped = search.run()
    # A second Ctrl-C must not cost what was measured.
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    say("")
    return trial_after(ready, stopped, page_address)


def _refuse_to_erase(out: Path | None, start: Scenario) -> None:
    """As when the first command is simply run again after Ctrl-C."""
    if out is None or not out.expanduser().is_file():
        return
    try:
        held = measurements_of(open_scenario(out.expanduser()))
    except InputError:
        return
    if lost := {each.id for each in held} - {each.id for each in measurements_of(start)}:
        raise InputError(
            f"--out would erase {plural(len(lost), 'measurement')} in {quoted(str(out))}. To go on from that file, "
            "give it as --scenario too. To start anew, name another file."
        )


def _save(scenario: Scenario, out: Path | None) -> None:
    """Whole or not at all, so that an interruption leaves the last good file."""
    if out is None:
        return
    try:
        path = out.expanduser().resolve()
        if path.exists() and not path.is_file():
            raise InputError(f"--out takes a file, and {quoted(str(out))} is none.")
        part = path.with_name(f".{path.name}.part")
        part.write_text(write_scenario(scenario), encoding="utf-8")
        part.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {quoted(str(out))}: {error.strerror}.") from None
