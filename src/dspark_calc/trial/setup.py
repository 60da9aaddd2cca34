"""From the command's options to a search that is ready to run: the device, the engine, the prompts and the options."""

import os
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from statistics import fmean
from urllib.parse import urlsplit

from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.catalog.targets import is_another_model
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.decision.options import NO_DRAFTER
from dspark_calc.drafter.names import model_name
from dspark_calc.engines import ENGINES, Engine, Local
from dspark_calc.loading.data_files import read_prompts
from dspark_calc.render.formats import notice_text, plural
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measurements import measurements_of
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.serving import quick_plan
from dspark_calc.serving.engine import engine_of
from dspark_calc.target import target_of
from dspark_calc.trial import machine
from dspark_calc.trial.bench import FEWEST_PROMPTS, Sizes
from dspark_calc.trial.earlier import back_on, earlier_runs, record_of, trial_runs
from dspark_calc.trial.endpoint import Endpoint, RunFailed, endpoint_at
from dspark_calc.trial.processes import printed_by
from dspark_calc.trial.prompts import BUILT_IN, Prompts, likely_tokens, most_tokens
from dspark_calc.trial.record import with_lengths
from dspark_calc.trial.search import Search
from dspark_calc.trial.servers import Servers

API_KEY_VARIABLE = "OPENAI_API_KEY"
_USERS_IN_THE_FLOORS_SEARCH = 256


@dataclass(frozen=True, kw_only=True)
class Request:
    scenario: Scenario
    has_device: bool
    """The user named one."""
    prompt_files: Sequence[str] = ()
    minutes: float
    url: str | None = None
    named: Collection[str] = ()
    """The ids of the options that came by --checkpoint."""
    trust_remote_code: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Ready:
    search: Search
    servers: Servers
    version: str
    remarks: list[str]
    """What was assumed on the user's behalf."""


def ready_for(request: Request) -> Ready:
    """Raises InputError where nothing can be measured."""
    remarks: list[str] = []
    endpoint = endpoint_at(request.url, os.environ.get(API_KEY_VARIABLE, "").strip()) if request.url else None
    if not endpoint and os.name != "posix":
        raise InputError("A trial starts engines only on Linux and macOS. Use WSL, or start yours and give --url.")
    scenario = request.scenario
    if not endpoint or _is_loopback(endpoint):
        scenario = _on_this_machine(scenario, request.has_device, remarks)
    if not endpoint:
        scenario = scenario.changed({"serving.engine": _installed_engine(scenario, request, remarks).id})
        if _is_missing(path := scenario.target.path):
            _refuse(f"There is no {quoted(path)} here. Give the model's path with --config.", request, remarks)
    engine = engine_of(scenario, target_of(scenario.target))
    scenario, prompts = _with_prompts(scenario, request, remarks)
    if not endpoint and (refusal := quick_plan(scenario.changed(NO_DRAFTER)).refusal):
        raise InputError(f"This cannot be served even without a drafter. {notice_text(refusal)}")
    help_text = "" if endpoint else printed_by(*engine.help_argv)
    servers = Servers(
        engine=engine,
        prompts=prompts,
        budget_seconds=60 * request.minutes,
        local=Local(trust_remote_code=request.trust_remote_code, help_text=help_text),
        methods=engine.methods_in(help_text) if help_text else frozenset(engine.methods),
        running_at=endpoint,
        model=_served_model(endpoint, scenario.target) if endpoint else "",
    )
    record = record_of(scenario, request.named, prompts.set_name)
    if any(each.speedup for each in trial_runs(scenario)) and not any(run.speedup for run in record.runs):
        remarks.append("The scenario's runs had other prompts, sampling or load, so this trial starts anew.")
    version = "" if endpoint else _version(engine)
    return Ready(Search(record, servers, request.named), servers, version, remarks)


def has_own_device(saved: Scenario) -> bool:
    """Every link holds a device. The default one, alone and with nothing measured on it, may never have been chosen."""
    inputs, usual = saved.serving, Scenario().serving
    return inputs.device_ids != usual.device_ids or bool(measurements_of(saved))


def _is_loopback(endpoint: Endpoint) -> bool:
    host = urlsplit(endpoint.url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _on_this_machine(scenario: Scenario, has_device: bool, remarks: list[str]) -> Scenario:
    found, inputs = machine.this_machine(), scenario.serving
    here = "no GPU was found here" if found.name == machine.CPU else f"this machine has {quoted(found.name)}"
    is_for_gpus = not _likely_engine(scenario).offloads
    if has_device or (found.name == machine.CPU and is_for_gpus):
        if found.device_id not in inputs.device:
            remarks.append(
                f"The scenario's device is {DEVICES[inputs.device[0]].name}, but {here}. The measurements are "
                "saved for that device: if that is wrong, add --set serving.device=NAME."
            )
        return scenario
    if found.devices > inputs.count:
        remarks.append(f"It uses {inputs.count} of the {found.devices} GPUs here. --set serving.count=N changes that.")
    host = {} if inputs.host_memory_gb else machine.host_changes()
    return scenario.changed(machine.device_changes(found) | host)


def _likely_engine(scenario: Scenario) -> Engine:
    """Before the device is known. Of the installed ones, one that also runs without a GPU comes first."""
    wanted = _wanted_engines(scenario)
    return max(_installed(wanted), key=lambda each: each.offloads, default=wanted[0])


def _wanted_engines(scenario: Scenario) -> list[Engine]:
    """The scenario's. Where that is blank, the usual one and then the others."""
    usual = engine_of(scenario, target_of(scenario.target))
    return [usual] if scenario.serving.engine else [usual, *(each for each in ENGINES.values() if each.starts_server)]


def _installed(engines: Sequence[Engine]) -> list[Engine]:
    return [each for each in engines if each.starts_server and machine.is_installed(each.program)]


def _installed_engine(scenario: Scenario, request: Request, remarks: list[str]) -> Engine:
    """The first of the wanted ones that can serve the model."""
    usual, *_ = wanted = _wanted_engines(scenario)
    if not usual.starts_server:
        raise InputError(
            f"{usual.name} runs its own server. Load the model there, and give --url http://localhost:{usual.port}."
        )
    if not (installed := _installed(wanted)):
        programs = " or ".join(dict.fromkeys(engine.program for engine in wanted))
        message = f"There is no {programs} on the PATH. Install the engine, or give a running server's --url."
        _refuse(message, request, remarks)
        return usual
    return max(installed, key=lambda each: quick_plan(scenario.changed({"serving.engine": each.id, **NO_DRAFTER})).runs)


def _is_missing(path: str) -> bool:
    """Any other text may be an id that the engine looks up. Unlike pathlib, os.path raises on no stranger's text."""
    is_local = path.startswith(("/", "./", "../", "~/")) or path.lower().endswith(".gguf")
    return is_local and not os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def _refuse(message: str, request: Request, remarks: list[str]) -> None:
    """A dry run may be made on another machine than the trial, so it only says what is missing."""
    if not request.dry_run:
        raise InputError(message)
    remarks.append(message)


def _version(engine: Engine) -> str:
    lines = [line.strip() for line in printed_by(*engine.version_argv).splitlines() if line.strip()]
    return next((line for line in lines if "version" in line.lower()), lines[-1] if lines else "")[:80]


def _with_prompts(scenario: Scenario, request: Request, remarks: list[str]) -> tuple[Scenario, Prompts]:
    inputs = scenario.serving
    mark = f"[{secrets.token_hex(3)}] " if request.url else ""
    if not request.prompt_files:
        if any(each.prompt_set not in ("", BUILT_IN) for each in trial_runs(scenario)):
            raise InputError(
                "The scenario's runs had your own prompts, and built-in ones would displace them. Give --prompts FILE."
            )
        remarks.append(
            f"It uses a small built-in set of {inputs.workload} prompts. The gain depends on the text, so give your "
            "own with --prompts FILE."
        )
        return scenario, Prompts(inputs, mark=mark)
    users = max(inputs.users_per_replica, _USERS_IN_THE_FLOORS_SEARCH if inputs.min_tokens_per_second else 1)
    read = read_prompts(request.prompt_files, Sizes.of(users, 0).most_prompts + 4 * users)
    limit = target_of(scenario.target).max_context_tokens or float("inf")
    own = [messages for messages in read if most_tokens(messages) + inputs.answer_tokens <= limit]
    if not own:
        raise InputError(
            f"No prompt leaves room for an answer of {inputs.answer_tokens:,} tokens in the model's context."
        )
    if too_long := len(read) - len(own):
        remarks.append(
            f"{too_long} of {plural(len(read), 'prompt')} may not fit the model's context, and are left out."
        )
    if (added := max(inputs.users_per_replica, FEWEST_PROMPTS) - len(own)) > 0:
        remarks.append(f"The file has too few different prompts, so {plural(added, 'built-in prompt')} fill the gap.")
    prompt_set = Prompts(inputs, own).set_name
    scenario = back_on(scenario, prompt_set)
    if not earlier_runs(scenario, prompt_set):
        scenario = with_lengths(scenario, prompt_tokens=fmean(map(likely_tokens, own)))
    longest = max(*map(most_tokens, own), scenario.serving.prompt_tokens) + scenario.serving.answer_tokens
    scenario = scenario.changed({"serving.longest_request_tokens": max(longest, inputs.longest_request_tokens or 0)})
    return scenario, Prompts(scenario.serving, own, mark)


def _served_model(endpoint: Endpoint, target: TargetInputs) -> str:
    """Apps list every model that they have, so the scenario's name must then pick one."""
    try:
        served = endpoint.model_ids()
    except RunFailed as failure:
        raise InputError(f"Nothing can be measured at {endpoint.url}. {failure}") from None
    name = target.name
    same = [id for id in served if name in (id, id.removesuffix(":latest"))]
    alike = [id for id in served if model_name(id.removesuffix(":latest").replace(":", "-")) == model_name(name)]
    found = same or alike or served
    if len(found) != 1:
        listed = ", ".join(map(quoted, served[:20])) or "no model"
        raise InputError(f"The server offers {listed}. Name the one to measure with --set target.name=NAME.")
    if is_another_model(found[0], (name, target.base, target.path)):
        raise InputError(
            f"The server runs {quoted(found[0])}, and the scenario is for {quoted(name)}. Name the server's model "
            "with --config, --model or --preset."
        )
    return found[0]
