"""How good the advice is, on setups that were measured without a drafter and with several."""

from collections.abc import Sequence

from dspark_calc.accuracy.contests import NEAR_THE_BEST, Contest, contests, picks, predictions, speedup_scores
from dspark_calc.drafter.methods import METHODS
from dspark_calc.render.blocks import Block, Cell, Figure, Paragraph, Row, Section, Table
from dspark_calc.render.formats import percent, plural
from dspark_calc.serving.cluster import cluster_of
from dspark_calc.views.accuracy.serving import signed
from dspark_calc.views.serving_words import hardware, times

_SECTION = "advice-accuracy"
_RULES = {
    "ours": "Decide's pick",
    "always_dflash": "Always DFlash, else DSpark",
    "always_dspark": "Always DSpark, else DFlash",
    "always_mtp": "Always MTP",
    "never": "Never a drafter",
}
_CLASSES = {
    "all": "With our estimate of the length",
    "one_user": "Of those, one user",
    "several_users": "Of those, several users",
    "several_users_steady": "Of those, under a steady load",
    "calibrated": "After another drafter was measured there",
}
_METHOD = (
    "A contest is one setup that its source measured without a drafter and with two or more. Decide picks among those, "
    "with nothing measured and with that source left out of every fit. Regret is the share of the best measured speed "
    "that a pick loses. Where a source ran none of a rule's methods, the rule takes the mean of those that it ran. The "
    "model's form and the ranges' widths were chosen with these contests in view, so expect worse on new ones."
)
_UNDER_LOAD = (
    "With several users the estimate is too high, and the misses fall below its range. Some of these sources time one "
    "wave of requests until its slowest ends, which costs a drafter more than a steady load does. One repeated its "
    "prompts, and seems to have had prefix-cache hits only without a drafter. In others we overestimate the accepted "
    "length. Under load, measure before you count on a gain."
)


def advice_headline() -> str:
    ours = picks()["ours"]
    return (
        f"In {ours.near_the_best} of {ours.contests} measured setups, Decide's pick is within {percent(NEAR_THE_BEST)} "
        f"of the best drafter. It loses {percent(ours.mean_regret)} on average, where the best rule of thumb loses "
        f"{_best_rule()}."
    )


def advice_figures() -> Sequence[Figure]:
    ours, speedups = picks()["ours"], speedup_scores()["all"]
    share = ours.near_the_best / ours.contests
    picked = f"of {ours.contests} contests; mean regret {percent(ours.mean_regret)}"
    held = f"median error on {speedups.runs} runs; {percent(speedups.share_in_range)} in range"
    return [
        Figure(key, label, value, percent(value), detail, "measured", opens=_SECTION)
        for key, label, value, detail in (
            ("pick_near_the_best", f"Pick within {percent(NEAR_THE_BEST)} of the best", share, picked),
            ("estimated_speedup_error", "Speedup, as first estimated", speedups.median_error, held),
        )
    ]


def advice_readme_rows() -> list[tuple[str, str, str]]:
    ours, scores = picks()["ours"], speedup_scores()
    sources = len({contest.group for contest in contests()})
    first, loaded, calibrated = scores["all"], scores["several_users"], scores["calibrated"]
    return [
        (
            "The pick",
            f"within {percent(NEAR_THE_BEST)} of the best in {ours.near_the_best} of {ours.contests}; mean regret "
            f"{percent(ours.mean_regret)}, and {_best_rule()} for the best rule of thumb",
            f"{ours.contests} setups from {sources} sources, each left out of the fit in turn",
        ),
        (
            "Speedup, as first estimated",
            f"median {percent(first.median_error)}; {percent(first.share_in_range)} in range; "
            f"{signed(loaded.bias)} on average with several users",
            f"{first.runs} runs in those setups",
        ),
        (
            "Speedup, after another drafter was measured",
            f"median {percent(calibrated.median_error)}; {percent(calibrated.share_in_range)} in range",
            f"{calibrated.runs} pairs in those setups",
        ),
    ]


def advice_section() -> Section:
    rules = [
        Row([_RULES[id], f"{each.near_the_best} of {each.contests}", percent(each.mean_regret)])
        for id, each in picks().items()
    ]
    speedups = [
        Row(
            [
                _CLASSES[id],
                percent(each.median_error),
                signed(each.bias),
                f"{each.in_range} of {each.runs}",
                f"{each.median_width:.2f} to 1",
            ]
        )
        for id, each in speedup_scores().items()
    ]
    columns = ["Setup", "Speedups: measured, and ours in brackets", "Our pick", "Regret"]
    every = Table("", columns, list(map(_contest_row, contests())), (0, 1, 2), sortable=True)
    blocks: list[Block] = [
        Paragraph(_METHOD),
        Table("", ["Rule", f"Within {percent(NEAR_THE_BEST)} of the best", "Mean regret"], rules),
        Table("", ["Speedup at the source's k", "Median error", "Bias", "In range", "Range"], speedups),
        Paragraph(_UNDER_LOAD),
        Section("contests", f"The {len(contests())} contests", [every], folded=True),
    ]
    return Section(_SECTION, "The advice: our pick against the measured best", blocks)


def _contest_row(contest: Contest) -> Row:
    ours = {entry: times(each.predicted.middle, 2) for own, entry, each in predictions() if own is contest}
    inputs = contest.scenario.serving
    speedups = (
        f"{METHODS[entry.method].label} {times(entry.tokens_per_second / contest.plain_tokens_per_second, 2)} "
        f"({ours.get(entry, 'not rated')})"
        for entry in contest.entries
    )
    load = f"{hardware(cluster_of(inputs))}, {plural(inputs.users, 'user')}, {inputs.workload}"
    return Row(
        [
            Cell(contest.model.rpartition("/")[2], href=contest.source or "", detail=load),
            "; ".join(speedups),
            METHODS[contest.pick.method if contest.pick else "none"].label,
            Cell(percent(contest.our_regret), contest.our_regret),
        ]
    )


def _best_rule() -> str:
    return percent(min(each.mean_regret for id, each in picks().items() if id != "ours"))
