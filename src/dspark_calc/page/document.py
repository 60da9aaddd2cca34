"""The whole page, with the default answer already in it, and the Accuracy view."""

from markupsafe import Markup

from dspark_calc.catalog.datasets import DATASETS
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.hubs.addresses import HUBS
from dspark_calc.page.cards import first_slots, form_cards
from dspark_calc.page.edits import blank_form
from dspark_calc.page.page_calls import form_state
from dspark_calc.page.target_card import TYPED_INPUTS
from dspark_calc.render.html import ShownReport, environment
from dspark_calc.scenario import INPUTS, PATHS, Scenario, hidden_inputs
from dspark_calc.scenario.measured import MEASUREMENTS
from dspark_calc.views.examples import EXAMPLES
from dspark_calc.views.registry import VIEWS, report_of


def render_page(head: str, asset_base: str) -> str:
    """`head` is markup for the head element, and `asset_base` starts the address of each script and style."""
    scenario = Scenario()
    first_view, cards = next(iter(VIEWS)), form_cards()
    first = ShownReport(report_of(first_view, scenario), {})
    first.compute_all()
    holders = first_slots(cards, first_view)
    state, values = form_state(scenario), blank_form()
    page = environment().get_template("page.html")
    return page.render(
        head=Markup(head),
        asset_base=asset_base,
        views=VIEWS,
        examples=EXAMPLES,
        first_view=first_view,
        cards=cards,
        holders=holders,
        measurements=MEASUREMENTS,
        inputs=INPUTS | TYPED_INPUTS,
        typed_paths=TYPED_INPUTS,
        unplaced_paths=[path for path in PATHS if path not in holders],
        values=values,
        hidden=hidden_inputs(scenario),
        placeholders=first.report.placeholders,
        choices=first.report.choices,
        presets=PRESETS,
        hubs=HUBS,
        datasets=DATASETS,
        state=state,
        first=first,
    )


def render_accuracy() -> dict[str, str]:
    """It is the same for every scenario, and too large for the first paint."""
    shown = ShownReport(report_of("accuracy", Scenario()), {}, static=True)
    shown.compute_all()
    return {"answer": shown.answer_html(), "sections": shown.sections_html()}
