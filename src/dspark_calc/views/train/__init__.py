"""The Train view: what training costs, whether it fits, what it buys, and what to do about it."""

from dspark_calc.drafter.published import published_for
from dspark_calc.render.blocks import Report
from dspark_calc.scenario import Scenario
from dspark_calc.training import plan_training
from dspark_calc.training.trainers import TRAINERS
from dspark_calc.views.train.compare import compare_section
from dspark_calc.views.train.costs import money_section, time_section
from dspark_calc.views.train.fixes import allowance_sections, fix_sections
from dspark_calc.views.train.headline import headline_figures, sentence, tone
from dspark_calc.views.train.launch import launch_section
from dspark_calc.views.train.pilot import pilot_sections
from dspark_calc.views.train.placeholders import placeholders
from dspark_calc.views.train.questions import questions_section
from dspark_calc.views.train.returns import returns_section
from dspark_calc.views.train.served import free_drafter_notices, served_plan
from dspark_calc.views.train.sizes import disk_section, drafter_section, memory_section


def report(scenario: Scenario) -> Report:
    plan, served = plan_training(scenario), served_plan(scenario)
    sections = [
        *fix_sections(scenario, plan),
        *allowance_sections(scenario, plan),
        returns_section(scenario, plan, served),
        *pilot_sections(scenario, plan),
        compare_section(scenario, plan),
        time_section(scenario, plan),
        money_section(plan),
        memory_section(plan),
        disk_section(plan),
        drafter_section(plan),
        launch_section(scenario),
        questions_section(),
    ]
    warm_starts = [
        listing.id
        for listing in published_for(plan.job.target)
        if any(trainer.starts_from(listing) for trainer in TRAINERS.values())
    ]
    elsewhere = free_drafter_notices(scenario, plan.job.target)
    return Report(
        sentence(plan, served, in_use=not elsewhere),
        tone(plan, served),
        headline_figures(plan),
        [*elsewhere, *plan.notices],
        sorted(sections, key=lambda section: section.folded),
        placeholders(plan),
        choices={"training.start_from": warm_starts},
    )
