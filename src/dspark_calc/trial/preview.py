"""What a trial will do, before it does anything: its commands, its downloads and its time."""

from dataclasses import dataclass, field

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.errors import InputError
from dspark_calc.decision import Option
from dspark_calc.engines import Command
from dspark_calc.engines.commands import Download
from dspark_calc.render.formats import notice_text
from dspark_calc.serving import ServingPlan
from dspark_calc.trial.bench import Sizes
from dspark_calc.trial.choosing import candidates, most_speedup
from dspark_calc.trial.record import PLAIN, Run
from dspark_calc.trial.setup import Ready

_OTHER_DRAFT_LENGTHS, _LOADS_FOR_A_FLOOR = 2, 3
"""The runs that usually follow the first of each option."""


@dataclass(frozen=True)
class Start:
    option: str
    draft_tokens: int | None
    command: str


@dataclass(frozen=True, kw_only=True)
class Preview:
    engine: str
    version: str
    starts: tuple[Start, ...]
    """Of every option that may be measured and has not been, at its first k."""
    preparation: tuple[str, ...]
    """Each runs only once its option's turn has come."""
    downloads: tuple[Download, ...]
    expected_seconds: float
    """Without downloads and conversions."""
    runs: tuple[Run, ...]
    """Those that an earlier trial made, and the options that cannot run here."""
    remarks: tuple[str, ...]
    steps: tuple[Command, ...] = field(metadata={"json": False})


def preview_of(ready: Ready) -> Preview:
    record, servers = ready.search.record, ready.servers
    able: dict[str, tuple[Option, tuple[Command, ...]]] = {}
    options = [] if servers.running_at else candidates(record.start)
    for option in sorted(options, key=lambda each: (each.id != PLAIN, each.id not in ready.search.named, -each.gain)):
        setting = record.first_setting(option)
        if reason := notice_text(option.reason) if option.reason else servers.why_not(record.on(setting)):
            if option.id == PLAIN:
                raise InputError(f"The model cannot be started. {reason} Give its file or folder with --config.")
            if not any(record.runs_of(option.id)):
                record.skip(setting._replace(draft_tokens=None), reason)
        else:
            able[option.id] = option, servers.commands(record.on(setting))
    steps = tuple({step.argv: step for _, commands in able.values() for step in commands[:-1]}.values())
    return Preview(
        engine=servers.engine.id,
        version=ready.version,
        starts=tuple(
            Start(*record.first_setting(option)[:2], commands[-1].text)
            for option, commands in able.values()
            if not any(record.runs_of(option.id))
        ),
        preparation=tuple(step.text for step in steps),
        downloads=tuple(dict.fromkeys(step.download for step in steps if step.download)),
        expected_seconds=min(_expected_seconds(ready, [option for option, _ in able.values()]), servers.budget_seconds),
        runs=tuple(record.runs),
        remarks=tuple(ready.remarks),
        steps=steps,
    )


def _expected_seconds(ready: Ready, options: list[Option]) -> float:
    """An option is expected to be measured if it might beat the best estimate. A baseline follows each."""
    if not options:
        return Sizes.of(1, ready.servers.budget_seconds).seconds
    record, plan = ready.search.record, options[0].outcome
    best = max(option.speedup or 0 for option in options)
    likely = [each for each in options[1:] if most_speedup(each) > best or each.id in ready.search.named]
    runs = 1 + 2 * sum(not any(record.runs_of(each.id)) for each in likely) + _OTHER_DRAFT_LENGTHS * bool(likely)
    runs += _LOADS_FOR_A_FLOOR * bool(record.start.serving.min_tokens_per_second)
    sizes = Sizes.of(record.users, ready.servers.budget_seconds)
    answer_seconds = plan.timing_at(record.users).answer_seconds
    fewest, most = (answer_seconds * prompts / record.users for prompts in (sizes.fewest_prompts, sizes.most_prompts))
    return runs * (start_seconds(plan) + min(max(sizes.seconds, min(fewest, 2 * sizes.seconds)), most))


def start_seconds(plan: ServingPlan) -> float:
    loading = plan.service.target.params * plan.target_bits / 8 / judged("trial.load_bytes_per_second")
    return loading + judged("trial.server_start_seconds") * (plan.deployment.engine.kernels == "server")
