"""How to start the engine, and how to measure it: with one command, or by hand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from dspark_calc.core.assets import WHEEL_NAME
from dspark_calc.core.results import Changes
from dspark_calc.engines.commands import Script, scripts
from dspark_calc.render.blocks import (
    SITE,
    Action,
    Actions,
    Block,
    Bullets,
    Code,
    Paragraph,
    Pieces,
    Section,
)
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.scenario.permalink import write_permalink
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.commands import launch_commands, trial_of

_FAIR_TRIAL = (
    "Use your real prompts, and keep the weights, the sampling and the load the same in both runs.",
    "Warm up first, and repeat each run: a few percent is noise.",
    "An accepted length near 1 means a mismatched drafter or a broken build.",
)
_PROMPTS = "Add --prompts FILE to use your own prompts, which never leave your machine."


def start(scenario: Scenario, plan: ServingPlan) -> Section:
    engine = plan.deployment.engine
    refusal = f"{engine.name} cannot run this plan, so there is no command. The notice above says what can."

    def later() -> Pieces[Sequence[Block]]:
        yield
        return list(_code(scripts(launch_commands(scenario, plan)))) or [Paragraph(refusal)]

    return Section("launch", f"Start it in {engine.name}", later=later, folded=True)


def trial(scenario: Scenario, plan: ServingPlan) -> Section | None:
    def later() -> Pieces[Sequence[Block]]:
        yield
        return trial_blocks(scenario, plan)

    return Section("trial", "Try it on your own prompts", later=later, folded=True) if plan.runs else None


def trial_blocks(scenario: Scenario, plan: ServingPlan, changes: Changes | None = None) -> list[Block]:
    """The trial's command, and folded, the same by hand. Empty where the engine cannot run the plan.

    `changes` made this scenario from the user's. Output belongs to the drafter that is chosen when it is pasted.
    """
    if not (found := trial_of(scenario, plan)):
        return []
    steps = [each._replace(title=f"{at}. {each.title}") for at, each in enumerate(scripts(found.commands), 1)]
    paste = f"Paste {found.paste} into “{INPUTS[found.field].label}”, in Serve ({found.field})."
    button = Action("Paste the result", changes or {}, view="serve", focus=found.field)
    by_hand = [*_code(steps), Bullets(_FAIR_TRIAL), Paragraph(paste), Actions([button])]
    blanks = {name: meaning for command in found.commands for name, meaning in command.blanks.items()}
    return [*_one_command(scenario, plan, blanks), Section("by-hand", "Or measure by hand", by_hand, folded=True)]


def _one_command(scenario: Scenario, plan: ServingPlan, blanks: Mapping[str, str]) -> list[Block]:
    engine, options = plan.deployment.engine, ""
    if engine.starts_server and plan.deployment.cluster.machines == 1 and "DRAFTER" not in blanks:
        does = f"It starts {engine.name}, measures the options that could win, and ends with a link to the results."
        if "MODEL" in blanks:
            options = f' --set target.path="${{MODEL:?{blanks["MODEL"]}}}"'
            does += f" First set the shell variable MODEL to {blanks['MODEL']}."
    else:
        options = f" --url http://localhost:{engine.port}"
        does = (
            "It measures the server that you have started with this drafter, and prints a link. Then restart the "
            "server without the drafter, and run it on that link with --use plain."
        )
    link = write_permalink(scenario, "decide")
    on_page = f"pip install {SITE}{WHEEL_NAME}\ndspark-calc trial{options} --scenario '{SITE}{link}'"
    code = Code("Run this on the serving machine", f"dspark-calc trial{options} --scenario '{link}'", page_text=on_page)
    return [code, Paragraph(f"{does} {_PROMPTS}", quiet=True)]


def _code(found: Iterable[Script]) -> Iterator[Block]:
    for script in found:
        yield Code(script.title, script.text)
        if script.note:
            yield Paragraph(script.note, quiet=True)
