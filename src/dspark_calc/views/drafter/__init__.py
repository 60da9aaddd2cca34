"""The Drafter view: where a drafter's parameters live."""

from dataclasses import replace

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.drafter import plan_drafter
from dspark_calc.ledger import Ledger, ledger_of
from dspark_calc.ledger.sources import id_of, other_ledger_of
from dspark_calc.render.blocks import Action, Actions, Report, Section, Tone
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.ledger import read_claim
from dspark_calc.target import target_of
from dspark_calc.target.recognize import describes_drafter
from dspark_calc.views.drafter import answer, overview, tables
from dspark_calc.views.drafter.claim import claim_section, claim_sentence
from dspark_calc.views.drafter.comparison import comparison_section
from dspark_calc.views.drafter.examples import EXAMPLES
from dspark_calc.views.drafter.export import ledger_csv, ledger_document, scenario_document
from dspark_calc.views.drafter.memory import with_tensors
from dspark_calc.views.target import shape_placeholders

__all__ = ["EXAMPLES", "ledger_csv", "ledger_document", "ledger_report", "report", "scenario_document"]


def report(scenario: Scenario) -> Report:
    ledger = with_tensors(ledger_of(scenario))
    notices = list(_bundled_offer(scenario))
    try:
        other = other_ledger_of(scenario)
    except InputError as refusal:
        other = None
        notices.append(Notice("nothing_to_compare", "note", "Nothing to compare with. {why}", {"why": refusal.message}))
    plain = ledger_report(ledger, scenario.ledger.claimed, other and with_tensors(other))
    first, *rest = plain.sections
    is_served = scenario.serving.drafter in ("ledger", id_of(ledger.name, ledger.hub))
    if ledger.is_drafter and ledger.complete and not is_served:
        use = Actions([Action("Size this drafter in Serve", {"serving.drafter": "ledger"})])
        first = replace(first, blocks=[*first.blocks, use])
    elif is_served:
        notices.append(Notice("served", "note", "Serve sizes this drafter."))
    is_planned = scenario.ledger.source == "planned"
    shape = shape_placeholders(plan_drafter(target_of(scenario.target), scenario.drafter)) if is_planned else {}
    return replace(plain, notices=[*plain.notices, *notices], sections=[first, *rest], placeholders=shape)


def ledger_report(ledger: Ledger, claimed: str = "", other: Ledger | None = None) -> Report:
    sentence = answer.sentence(ledger)
    sections: list[Section] = [overview.components_section(ledger)]
    if claimed.strip():
        claim = read_claim(claimed)
        sentence += f" {claim_sentence(ledger, claim, claimed)}"
        sections.append(claim_section(ledger, claim, claimed))
    if other:
        sections.append(comparison_section(ledger, other))
    sections += [*overview.diagram_sections(ledger), overview.counts_section(ledger), *tables.table_sections(ledger)]
    tone: Tone = "neutral" if ledger.complete and ledger.exact else "caution"
    return Report(sentence, tone, answer.figures(ledger), answer.notices(ledger), sections)


def _bundled_offer(scenario: Scenario) -> list[Notice]:
    if scenario.ledger.source != "planned" or not describes_drafter(target_of(scenario.target).config):
        return []
    wording = "This target ships with a drafter of its own."
    return [Notice("has_bundled", "note", wording, remedy="Show that drafter", changes={"ledger.source": "bundled"})]
