"""The Launch section: what to save, what to fill in, and what to run."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dspark_calc.core.results import gravest_first
from dspark_calc.render.blocks import Action, Actions, Block, Code, Paragraph, Pieces, Section
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.edits import with_trainer
from dspark_calc.training.plan import try_plan
from dspark_calc.training.trainers import TRAINERS

if TYPE_CHECKING:
    from dspark_calc.training.launch import LaunchPlan


def launch_section(scenario: Scenario, id: str = "launch", title: str = "Launch commands") -> Section:
    def later() -> Pieces[Sequence[Block]]:
        # Loaded only once the section opens, which keeps it out of the page's start-up.
        from dspark_calc.training.launch import launch_plan

        yield
        trainer = TRAINERS.get(scenario.training.trainer)
        return list(_blocks(launch_plan(scenario), trainer.name) if trainer else _choose_a_trainer(scenario))

    return Section(id, title, later=later, folded=True)


def _choose_a_trainer(scenario: Scenario) -> Iterator[Block]:
    offers = [
        Action(f"Use {trainer.name}", changes)
        for trainer in TRAINERS.values()
        if (plan := try_plan(scenario, changes := as_edit(scenario, with_trainer(scenario, trainer.id))))
        and plan.supported
    ]
    advice = "Choose a trainer to get its commands." if offers else "No trainer supports this plan as shipped."
    yield Paragraph(f"The rule of thumb is an estimate with nothing to run. {advice}")
    yield from [Actions(offers)] if offers else []


def _blocks(plan: "LaunchPlan", trainer_name: str) -> Iterator[Block]:
    yield from gravest_first(plan.notices)
    blanks = ", ".join(setting.name for setting in plan.settings if not setting.value)
    yield Paragraph(
        f"Install {trainer_name} (github.com/{plan.repository}, commit {plan.commit}) and save these files in its "
        f"root. In settings.sh, fill in {blanks}: a command stops while one that it needs is blank."
    )
    for file in plan.files:
        yield Code(f"{file.name}: {file.purpose}", file.text, file.name)
    for number, step in enumerate(plan.steps, start=1):
        yield Code(f"{number}. {step.title}", f"source settings.sh\n{step.command}\n")
        if step.note:
            yield Paragraph(step.note, quiet=True)
    if layers := ", ".join(map(str, plan.layer_ids)):
        yield Paragraph(f"The captured layers are {layers}, as {trainer_name} numbers them.", quiet=True)
