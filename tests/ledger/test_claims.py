import pytest
from fake_checkpoints import PRO

from dspark_calc.core.errors import InputError
from dspark_calc.ledger.bundled import bundled_ledger
from dspark_calc.ledger.claims import best_way, reconcile
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.ledger import read_claim


@pytest.mark.parametrize(
    ("claimed", "value", "fit"),
    [
        ("77.5B", 77_498_408_103, "rounded"),
        ("77,498,408,103", 77_498_408_103, "rounded"),
        ("2.5b", 2_586_041_511, "cut"),
        ("82B", 82_254_832_167, "rounded"),
        ("~82.3 billion parameters", 82_254_832_167, "rounded"),
        ("2,586M", 2_586_041_511, "rounded"),
        ("51.76B", 77_498_408_103 - 25_737_249_334, "rounded"),
        ("44.2B", 82_254_832_167 - 76_101_451_776 // 2, "rounded"),
        ("41.31 GiB", 44_357_573_916, "rounded"),
        ("44,4 GB", 44_357_573_916, "rounded"),
        ("90B", 82_254_832_167, "no"),
    ],
)
def test_which_count_gives_a_claim(claimed, value, fit):
    claim = read_claim(claimed)
    assert best_way(reconcile(bundled_ledger(PRO, "Pro", "nvfp4"), claim), claim)[1:] == (value, fit)


@pytest.mark.parametrize("claimed", ["big", "0B", "-5M", "9e99", "1..2B"])
def test_what_is_no_size_is_refused_at_its_field(claimed):
    with pytest.raises(InputError) as caught:
        Scenario().changed({"ledger.claimed": claimed})
    assert caught.value.field == "ledger.claimed"
