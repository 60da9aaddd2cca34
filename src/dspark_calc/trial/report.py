"""A trial's plan and its result, in words."""

from collections.abc import Iterable, Iterator

from dspark_calc.engines import ENGINES, scripts
from dspark_calc.render import formats
from dspark_calc.render.blocks import Block, Bullets, Code, Paragraph, Report, Row, Table
from dspark_calc.scenario import Scenario
from dspark_calc.serving.cluster import cluster_of
from dspark_calc.trial.choosing import TIE
from dspark_calc.trial.pairs import CONFIDENCE
from dspark_calc.trial.preview import Preview
from dspark_calc.trial.record import PLAIN, Run, Setting
from dspark_calc.trial.result import Trial
from dspark_calc.views.serving_words import hardware

_NAMES = {PLAIN: "no drafter", "ngram": "n-gram lookup", "mtp": "built-in MTP", "bundled": "the bundled drafter"}
_STOPS = {
    "clear": "It stopped because the winner is clear.",
    "tie": f"It stopped because the best options lie within {TIE - 1:.0%} of each other, and the simpler one wins.",
    "noise": "The lead is still in doubt, and this is the best guess. Going on from the link measures it again.",
    "time": "It stopped because the time was up.",
    "interrupted": "It was interrupted.",
    "no_baseline": "The server did not run without a drafter.",
    "measured": "",
}


def setting_name(setting: Setting) -> str:
    return _NAMES.get(setting.option, setting.option) + (f" at k = {setting.draft_tokens}" * bool(setting.draft_tokens))


def run_line(run: Run) -> str:
    """As it ends. Later baselines still refine its figures."""
    if run.status != "ok":
        return f"{setting_name(run.setting)}: {run.status}. {run.reason}"
    gain = f", {run.speedup:.2f}×" if run.speedup and run.option != PLAIN else ""
    return f"{setting_name(run.setting)}, {formats.plural(run.users, 'user')}: {_speed(run)} tokens/s{gain}"


def preview_report(preview: Preview, scenario: Scenario) -> Report:
    inputs, served = scenario.serving, hardware(cluster_of(scenario.serving))
    engine = ENGINES[preview.engine].name + f" ({preview.version})" * bool(preview.version)
    sentence = (
        f"A trial of {scenario.target.name or 'your model'} in {engine} on {served}, with "
        f"{formats.plural(inputs.users_per_replica, 'user')}. Expect about {formats.duration(preview.expected_seconds)}"
        f"{', and the downloads' * bool(preview.downloads)}."
    )
    body: list[Block] = [Bullets(preview.remarks)] if preview.remarks else []
    if preview.downloads:
        rows = [
            Row([each.model, "unknown" if each.expected_bytes is None else formats.disk(each.expected_bytes)])
            for each in preview.downloads
        ]
        body.append(Table("Downloads, each only if it is needed and not here yet", ["Model", "Size"], rows))
    for script in scripts(preview.steps):
        body += [Code(script.title, script.text), *[Paragraph(script.note, quiet=True)] * bool(script.note)]
    body += [
        Code(f"Start with {setting_name(Setting(each.option, each.draft_tokens, 0))}", each.command)
        for each in preview.starts
    ]
    body.append(
        Paragraph("Each start gets a free port on 127.0.0.1, and k changes with what the trial learns.", quiet=True)
    )
    return Report(sentence, "neutral", [], body=[*body, *_runs(preview.runs)])


def trial_report(trial: Trial, out: str) -> Report:
    body: list[Block] = [*_runs(trial.runs)]
    if method := _method(trial):
        body.append(Paragraph(method, quiet=True))
    body += [Bullets(trial.remarks)] if trial.remarks else []
    if trial.command:
        body.append(Code("Serve it with", trial.command))
    if any(run.status == "ok" for run in trial.runs):
        how = "Open this" if trial.link.startswith("http") else "Put this after the page's address, or in --scenario"
        body.append(Code(f"{how}{f'. The same is in {out}' * bool(out)}", trial.link))
    sentence = " ".join(filter(None, [_verdict(trial), _floor(trial), _STOPS[trial.stopped]]))
    return Report(sentence, "good" if trial.recommended else "bad", [], body=body)


def _verdict(trial: Trial) -> str:
    winner = trial.winner
    if not trial.recommended:
        return "Nothing was measured."
    if trial.stopped == "measured" or not winner:
        best = setting_name(Setting(trial.recommended, trial.draft_tokens, 0))
        run = trial.runs[0]
        is_compared = run.speedup and {run.option, trial.recommended} != {PLAIN}
        return f"Measured {run_line(run)}." + f" Of all the link's runs, use {best}." * bool(is_compared)
    if trial.recommended != PLAIN:
        return f"Use {setting_name(winner.setting)}: answers come {winner.speedup:.2f}× as fast ({_interval(winner)})."
    has_rivals = any(run.speedup and run.option != PLAIN for run in trial.runs)
    return "Use no drafter: none was clearly faster here." if has_rivals else "Only the baseline was measured."


def _floor(trial: Trial) -> str:
    if trial.users_at_floor is None:
        return ""
    floor = f"{formats.typed(trial.scenario.serving.min_tokens_per_second or 0)} tokens/s"
    if not trial.users_at_floor:
        return f"No load that was measured gives each user {floor}."
    return f"One replica keeps {floor} for {formats.plural(trial.users_at_floor, 'user')}."


def _method(trial: Trial) -> str:
    if trial.drift is None:
        return ""
    return (
        f"Speedups are of the whole answer, on {trial.runs[0].prompts} prompts, with {CONFIDENCE:.0%} intervals. The "
        f"slowest baseline took {formats.percent(trial.drift)} longer than the fastest, and every figure is corrected "
        "for that drift."
    )


def _runs(runs: Iterable[Run]) -> Iterator[Block]:
    rows, reasons = [], dict[str, list[str]]()
    for run in runs:
        if run.status != "ok":
            reasons.setdefault(f"{run.status}: {run.reason}", []).append(setting_name(run.setting))
            continue
        cells = [
            _NAMES.get(run.option, run.option),
            str(run.draft_tokens or ""),
            str(run.users),
            _speed(run),
            f"{run.speedup:.2f}×" if run.speedup else "",
            _interval(run) if run.speedup and run.option != PLAIN else "",
            f"{run.accepted_length:.2f}" if run.accepted_length else "",
        ]
        rows.append(Row(cells))
    if rows:
        yield Table("", ["Option", "k", "Users", "Tokens/s per user", "Speedup", "Interval", "Accepted length"], rows)
    if reasons:
        yield Bullets([f"{', '.join(names)}, {reason}" for reason, names in reasons.items()])


def _speed(run: Run) -> str:
    return formats.significant(run.tokens_per_second_per_user or 0)


def _interval(run: Run) -> str:
    return f"{run.speedup_low:.2f} to {run.speedup_high:.2f}"
