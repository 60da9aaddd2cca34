"""The reference of every input, made from its declaration."""

from dspark_calc.render.blocks import Report, Row, Section, Table
from dspark_calc.scenario import INPUTS, PATHS, SECTIONS, Scenario
from dspark_calc.scenario.fields import typed_text


def report(scenario: Scenario) -> Report:
    columns = ["Input", "Meaning", "Value", "Allowed"]
    sections = [
        Section(name, name, [Table("", columns, _rows(name, scenario), text_columns=(0, 1, 2, 3))]) for name in SECTIONS
    ]
    return Report("Change an input with --set SECTION.FIELD=VALUE, or in a scenario file.", "neutral", [], [], sections)


def _rows(section: str, scenario: Scenario) -> list[Row]:
    return [_row(path, scenario) for path in PATHS if path.startswith(f"{section}.")]


def _row(path: str, scenario: Scenario) -> Row:
    if spec := INPUTS.get(path):
        unit = f", in {spec.unit}" if spec.unit else ""
        return Row([path, f"{spec.label}{unit}. {spec.help}".rstrip(), typed_text(scenario.value(path)), spec.allowed])
    section, name = path.split(".")
    return Row([path, SECTIONS[section].declared()[name].metadata["description"], "", "a JSON object"])
