"""`make bench`: how true the trial's figures are, and how its pick and time compare with an exhaustive sweep."""

import argparse
import json
import math
import os
import sys
import tempfile
import textwrap
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import fmean, median

from bench.__main__ import Row
from bench.simulated import SimulatedEngine
from bench.stand_in import install
from dspark_calc import Scenario, preset_changes
from dspark_calc.accuracy.contests import Contest, contests
from dspark_calc.serving import quick_plan
from dspark_calc.trial.bench import Bench, Sizes
from dspark_calc.trial.choosing import candidates, draft_lengths_of
from dspark_calc.trial.earlier import record_of
from dspark_calc.trial.endpoint import Answer
from dspark_calc.trial.pairs import Baseline, Sample, Timed
from dspark_calc.trial.record import PLAIN, Record, Setting
from dspark_calc.trial.replay import replay
from dspark_calc.trial.search import Search
from dspark_calc.trial.servers import Servers
from dspark_calc.trial.setup import Request, ready_for
from tools.programs import search_path

NEAR, TIME_SHARE = 0.03, 0.25
STEP_SECONDS = 0.025
MINUTES = 30
"""The command's default. It sets how long each run measures, and stops neither the trial nor the sweep."""
FINALISTS = 3
REPEATS = 3
"""Trials on each engine, since noise decides between runs that are close."""


def known_speed_rows() -> Iterator[Row]:
    for users in (1, 256):
        with tempfile.TemporaryDirectory() as folder:
            os.environ |= install(Path(folder), {"*": {"step_seconds": STEP_SECONDS}}, "vllm", "hf")
            changes = {"serving.engine": "vllm", "serving.users": users, "serving.prompt_tokens": 64}
            scenario = Scenario().changed({**preset_changes("Qwen3-8B"), **changes, "serving.answer_tokens": 128})
            ready = ready_for(Request(scenario=scenario, has_device=True, minutes=3))
            baseline = ready.search.record.on(Setting(PLAIN, None, users))
            speed = 1 / ready.servers.measure(baseline, Sizes.of(users, 180).is_reached_by).tpot_seconds
        error = speed * STEP_SECONDS - 1
        result = f"{speed:.2f} tokens/s, {error:+.1%}"
        yield Row(
            f"A server of {1 / STEP_SECONDS:g} tokens/s, {users} at once", result, "within 3%", abs(error) <= NEAR
        )


def sweep(record: Record, bench: Bench) -> None:
    """Every option at every k, each on as many prompts as the trial's longest run, with a baseline between options."""
    sizes = Sizes.of(record.users, bench.budget_seconds)

    def is_enough(answers: Sequence[Answer]) -> bool:
        return len(answers) >= len(record.baseline.first.answers) if record.baseline else sizes.is_reached_by(answers)

    def measure(option: str, draft_tokens: int | None) -> None:
        setting = Setting(option, draft_tokens, record.users)
        if quick_plan(record.on(setting)).runs:
            record.add(setting, bench.measure(record.on(setting), is_enough))

    measure(PLAIN, None)
    for option in candidates(record.start)[1:]:
        if option.available and not bench.why_not(record.on(Setting(option.id, option.draft_tokens, record.users))):
            for draft_tokens in draft_lengths_of(option):
                measure(option.id, draft_tokens)
            measure(PLAIN, None)


def simulate(contest: Contest, seed: int) -> tuple[float, float, float]:
    """The true speed that the trial's pick loses, what the sweep's loses, and the trial's time over the sweep's."""
    engine, swept = SimulatedEngine(contest, seed), SimulatedEngine(contest, seed)
    search, record = Search(record_of(contest.scenario), engine), record_of(contest.scenario)
    search.run()
    sweep(record, swept)

    def true(option: str, draft_tokens: int | None) -> float:
        scenario = record.on(Setting(option, draft_tokens, record.users))
        return swept.true_speedup(scenario.serving.drafter, draft_tokens)

    winner, sweeps = search.winner(), max(record.runs, key=lambda run: run.speedup or 0)
    best = max(true(run.option, run.draft_tokens) for run in record.runs)
    regrets = 1 - true(winner.id, winner.draft_tokens) / best, 1 - true(sweeps.option, sweeps.draft_tokens) / best
    return *regrets, engine.spent_seconds / swept.spent_seconds


def simulated_rows() -> Iterator[Row]:
    ours, sweeps, shares = zip(*(simulate(each, seed) for each in contests() for seed in range(REPEATS)), strict=True)
    near = sum(regret <= NEAR for regret in ours)
    result = f"{fmean(ours):.1%} on average, {max(ours):.0%} at worst; within 3% in {near} of {len(ours)}"
    yield Row("Simulated: the speed that the trial's pick loses", result, "at most 3% on average", fmean(ours) <= NEAR)
    result = f"{fmean(sweeps):.1%} on average; within 3% in {sum(regret <= NEAR for regret in sweeps)}"
    yield Row("Simulated: what the sweep's own pick loses", result)
    result = f"median {median(shares):.2f} ({min(shares):.2f} to {max(shares):.2f})"
    yield Row("Simulated: the trial's time over the sweep's", result, "at most 0.25", median(shares) <= TIME_SHARE)


def llama_cpp_rows() -> Iterator[Row]:
    """SmolLM2-360M on this machine's CPU, asked to copy texts, with n-gram lookup and SmolLM2-135M to choose from."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    models = import_module("real_models")
    os.environ["PATH"] = search_path()
    scenario = models.smollm2_scenario("360M", temperature=0, answer_tokens=64)
    with tempfile.TemporaryDirectory() as folder:
        prompts = Path(folder, "prompts.jsonl")
        prompts.write_text("".join(json.dumps({"prompt": text}) + "\n" for text in _copying_prompts()))
        request = Request(
            scenario=scenario.changed({"target.path": str(models.smollm2_gguf("360M"))}),
            has_device=True,
            prompt_files=[str(prompts)],
            minutes=MINUTES,
        )
        swept, *trials = (ready_for(request) for _ in range(1 + REPEATS))
    for each in (swept, *trials):
        each.servers.local = replace(each.servers.local, folder=str(models.FOLDER))
        each.servers.show = partial(_keep_the_clock_at_its_start, each.servers)
    models.smollm2_gguf("135M")
    seconds = fmean(_seconds(each.search.run, each.servers) for each in trials)
    record = swept.search.record
    sweep_seconds = _seconds(lambda: sweep(record, swept.servers), swept.servers)
    winners = (each.search.winner() for each in trials)
    picks = [Setting(winner.id, winner.draft_tokens, record.users) for winner in winners]
    leaders = sorted(record.runs, key=lambda run: run.speedup or 0, reverse=True)[:FINALISTS]
    yield Row("llama.cpp: the sweep's best", ", ".join(f"{_name(run.setting)}: {run.speedup:.2f}×" for run in leaders))
    losses = run_off(record, swept.servers, {*picks, *(run.setting for run in leaders)})
    result = ", ".join(f"{_name(each)}: {loss:.1%} ± {half_width:.1%}" for each, (loss, half_width) in losses.items())
    yield Row("llama.cpp: what each loses to the fastest, in a run-off", result)
    loss = fmean(losses[pick][0] for pick in picks)
    result = f"{loss:.1%} on average; {', '.join(map(_name, picks))}"
    yield Row("llama.cpp: the speed that the trial's pick loses", result, "at most 3% on average", loss <= NEAR)
    result = f"{seconds:.0f} s against {sweep_seconds:.0f} s, {seconds / sweep_seconds:.2f}"
    yield Row("llama.cpp: its time over the sweep's", result, "at most 0.25", seconds <= TIME_SHARE * sweep_seconds)


def run_off(record: Record, servers: Servers, finalists: Collection[Setting]) -> dict[Setting, tuple[float, float]]:
    """The share of the fastest one's speed that each loses, and half its 90% interval.

    All are up at once and answer each prompt in turn, so that drift, which blurs a sweep, hits them alike.
    """
    answers: dict[Setting, list[Answer]] = {setting: [] for setting in finalists}
    with ExitStack() as stack:
        up = deque((each, *stack.enter_context(servers.server(record.on(each)))) for each in sorted(finalists, key=str))
        for messages in servers.prompts.users_own:
            up.rotate()
            for setting, endpoint, model in up:
                request = servers.request(record.start, model, messages, servers.most_answer_tokens)
                answers[setting] += replay(endpoint, [request], users=1)
    # The first answers warmed the servers up.
    samples = {setting: Sample(timed[1:]) for setting, timed in answers.items()}
    lengths = next(iter(samples.values())).whole_lengths(record.start.serving.answer_tokens)
    fastest = Baseline(min(samples.values(), key=lambda sample: sum(sample.seconds(lengths))), lengths)
    leads = {setting: fastest.lead([Timed(sample, 0)]) for setting, sample in samples.items()}
    return {setting: (1 - math.exp(lead.middle), lead.by_prompts) for setting, lead in leads.items()}


def _name(setting: Setting) -> str:
    return f"{setting.option} at k = {setting.draft_tokens}" if setting.draft_tokens else setting.option


def _keep_the_clock_at_its_start(servers: Servers, _doing: str) -> None:
    servers.start_the_clock()


def _copying_prompts() -> list[str]:
    docs = sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
    paragraphs = (" ".join(text.split()) for page in docs for text in page.read_text().split("\n\n"))
    passages = textwrap.wrap(" ".join(text for text in paragraphs if not set(text) & set("`|[#")), 320)
    return [f"Repeat this text exactly, word for word:\n\n{text}" for text in passages[:40]]


def _seconds(work: Callable[[], object], servers: Servers) -> float:
    servers.start_the_clock()
    start = time.monotonic()
    work()
    return time.monotonic() - start


PARTS = {"known": known_speed_rows, "simulated": simulated_rows, "llama.cpp": llama_cpp_rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only, environment, is_met = parser.parse_args().only, dict(os.environ), True
    print("| Measure | Result | Target |\n|---|---|---|")
    for name, rows in PARTS.items():
        for row in rows() if only in (None, name) else ():
            print(f"| {row.measure} | {row.result} | {row.target}{'' if row.is_met else ': MISSED'} |", flush=True)
            is_met &= row.is_met
        os.environ |= environment
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
