import csv
import io

from fake_checkpoints import FLASH, header_file, v4_inside_target, write_files

from dspark_calc.loading.checkpoints import read_checkpoint
from dspark_calc.render.blocks import Bar, Table, finish
from dspark_calc.scenario import Scenario
from dspark_calc.views.drafter import EXAMPLES, ledger_csv, ledger_report, report

BOTH_PACKINGS, NEMOTRON = (Scenario().changed(changes) for changes in EXAMPLES.values())


def blocks_of(shown, section_id):
    section = next(section for section in shown.sections if section.id == section_id)
    return [*section.blocks, *(finish(section.later()) if section.later else ())]


def ledger_with(folder, tensors):
    return read_checkpoint(write_files(folder, {"model.safetensors": header_file(tensors)}))


def test_both_packings_side_by_side():
    shown = report(BOTH_PACKINGS)
    assert "77.5B parameters" in shown.sentence
    assert "82B matches the parameters with the scale elements" in shown.sentence
    summary, totals, *_ = blocks_of(shown, "comparison")
    assert "76.1B parameters differ only in packing" in summary.text
    assert totals.rows[-1].cells == ["Stored bytes", "44,357,573,916", "41,979,375,900", "−2,378,198,016"]


def test_a_claim_that_leaves_out_the_embedding():
    assert "615M matches the parameters without the embedding." in report(NEMOTRON).sentence
    assert "No way of counting gives 3B." in report(NEMOTRON.changed({"ledger.claimed": "3B"})).sentence


def test_a_second_bar_appears_only_when_one_component_dwarfs_the_rest():
    def totals(scenario):
        return [bar.breakdown.total for bar in blocks_of(report(scenario), "components") if isinstance(bar, Bar)]

    assert totals(BOTH_PACKINGS) == [77_498_408_103, 77_498_408_103 - 76_101_451_776]
    assert totals(Scenario().changed({"ledger.stored_tables": "none"})) == [615_221_249]


def test_the_diagram_marks_what_is_the_targets():
    (diagram,) = blocks_of(report(BOTH_PACKINGS), "diagram")
    shared = [(node.title, node.detail) for stage in diagram.stages for node in stage if node.shared]
    assert shared == [("3 captured layers", "58, 59, 60"), ("Embedding", "not stored"), ("Output head", "not stored")]


def test_a_long_table_is_shortened_and_still_adds_up(tmp_path):
    shown = ledger_report(ledger_with(tmp_path, {f"layers.{n}.w{n}": ("BF16", [n + 1]) for n in range(1000)}))
    for section_id in ("by-block", "by-pattern"):
        (table,) = blocks_of(shown, section_id)
        assert isinstance(table, Table) and len(table.rows) == 300
        assert sum(row.cells[table.columns.index("Parameters")].sort_value for row in table.rows) == 500_500


def test_saved_totals_are_shown_without_their_tensors(tmp_path):
    ledger = read_checkpoint(write_files(tmp_path / "never-read-on-a-page", v4_inside_target(FLASH)))
    shown = report(Scenario().changed({**ledger.changes, "ledger.compare_with": "planned", "ledger.claimed": "20B"}))
    assert shown.figures[:2] == ledger_report(ledger).figures[:2]
    assert [notice.code for notice in shown.notices] == ["totals_only"]
    assert "again" in blocks_of(shown, "comparison")[-1].text


def test_one_shard_is_called_partial_everywhere(tmp_path):
    folder = write_files(tmp_path, v4_inside_target(FLASH))
    shown = ledger_report(read_checkpoint(folder / "model-00003-of-00005.safetensors"))
    assert shown.sentence.startswith("Partial")
    assert all("partial" in figure.label for figure in shown.figures)


def test_csv_adds_up_and_holds_no_formula(tmp_path):
    ledger = ledger_with(tmp_path, dict.fromkeys(["=1+1", " @a", "a;-1", 'b,"c"\n'], ("BF16", [2, 3])))
    rows = list(csv.DictReader(io.StringIO(ledger_csv(ledger))))
    assert [row["pattern"] for row in rows] == ["' @a", "'=1+1", "a;'-1", 'b,"c"�']
    assert sum(int(row["params"]) for row in rows) == ledger.params == 24
