from fake_checkpoints import PRO, header_file, write_files

from dspark_calc.ledger.bundled import bundled_ledger
from dspark_calc.ledger.compare import Verdict, compare
from dspark_calc.loading.checkpoints import read_checkpoint
from dspark_calc.render.blocks import finish


def test_the_two_packings_of_v4_differ_only_in_their_experts():
    rows = finish(compare(bundled_ledger(PRO, "Pro", "mxfp4"), bundled_ledger(PRO, "Pro", "nvfp4")))
    assert {row.verdict for row in rows} == {Verdict.PACKING, Verdict.EQUAL}
    assert sum(row.first_params for row in rows if row.verdict is Verdict.PACKING) == 76_101_451_776


def test_each_verdict(tmp_path):
    plain = ("BF16", [64, 128])
    first = dict.fromkeys(["model.same.weight", "model.packed.weight", "model.grown.weight", "model.old"], plain)
    second = {"same.weight": plain, "grown.weight": ("BF16", [64, 256]), "new": plain}
    second |= {"packed.qweight": ("I32", [16, 64]), "packed.scales": ("F16", [1, 64]), "packed.g_idx": ("I32", [128])}
    write_files(tmp_path, {"1.safetensors": header_file(first), "2.safetensors": header_file(second)})
    rows = finish(compare(*(read_checkpoint(tmp_path / f"{number}.safetensors") for number in (1, 2))))
    assert [(row.pattern, row.verdict) for row in rows] == [
        ("old", Verdict.ONLY_FIRST),
        ("new", Verdict.ONLY_SECOND),
        ("grown.weight", Verdict.SHAPE),
        ("packed.weight", Verdict.PACKING),
        ("same.weight", Verdict.EQUAL),
    ]
