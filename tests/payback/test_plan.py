import pytest

from dspark_calc import InputError, Scenario, plan_payback, plan_serving, plan_training, preset_changes

WORKED_CASE = {
    "one_off_cost": 3000,
    "yearly_cost": 2000,
    "tasks_per_year": 12_000,
    "hourly_value": 60,
    "include_training": False,
    "years": 3,
}


def scenario(others=(), **payback):
    return Scenario().changed({f"payback.{name}": v for name, v in (WORKED_CASE | payback).items()} | dict(others))


def plan(others=(), **payback):
    return plan_payback(scenario(others, **payback))


def codes(found):
    return {notice.code for notice in found.notices}


@pytest.mark.parametrize(
    ("seconds", "net_by_year", "months"),
    [(10, (-3000, 0, 0), None), (30, (1000, 4000, 4000), 9), (60, (7000, 10_000, 10_000), 3.6)],
)
def test_the_worked_case_comes_out_exactly(seconds, net_by_year, months):
    found = plan(seconds_saved_per_task=seconds, currency="EUR")
    assert (found.net_by_year, found.months_to_pay_back, found.break_even_seconds_per_task) == (net_by_year, months, 25)


def test_float_dust_does_not_pay_back():
    assert plan(seconds_saved_per_task=0.1, blocking_share=0.1 + 0.2, yearly_cost=6).months_to_pay_back is None


def test_a_typed_saving_needs_no_valid_serve_plan():
    broken = {"serving.accepted_length": 60, "serving.device": "m4_max"}
    assert plan(broken, seconds_saved_per_task=30).net_by_year[0] == 1000


def test_a_slowdown_is_a_loss():
    assert plan(seconds_saved_per_task=-10).net_by_year == (-7000, -4000, -4000)
    served = plan({"serving.accepted_length": 1}, yearly_cost=0)
    assert served.net_by_year[1] < 0
    assert served.months_to_pay_back is None


def test_the_cases_of_a_typed_saving():
    def seconds(**payback):
        return [case.seconds_saved_per_task for case in plan(seconds_saved_per_task=30, **payback).cases.values()]

    assert seconds() == [15, 30, 45]
    assert seconds(seconds_saved_low=10, seconds_saved_high=60) == [10, 30, 60]


def test_waiting_and_gpu_time_are_valued_apart():
    serving = {"serving.count": 4, "serving.users": 8}
    found = plan(serving, seconds_saved_per_task=30, blocking_share=0.25, gpu_utilisation=0.5, gpu_price_per_hour=2)
    assert (found.blocked_hours_per_year, found.gpu_hours_freed_per_year) == (25, 50)
    assert (found.yearly["Blocked waiting time"], found.yearly["GPU time freed"]) == (1500, 50)
    assert found.break_even_seconds_per_task == pytest.approx(30 * 5000 / 1550)


def test_time_without_value_cannot_break_even():
    assert plan(hourly_value=0).break_even_seconds_per_task is None


def test_cost_per_task_before_and_after():
    found = plan(seconds_saved_per_task=30, seconds_per_task=300)
    assert (found.cost_per_task_before, found.cost_per_task_after) == pytest.approx((5, 4.5 + 3000 / 12_000))


def test_the_saving_and_its_range_come_from_serve():
    served, found = plan_serving(Scenario()), plan(answers_per_task=10)
    assert found.seconds_saved_per_task == pytest.approx(
        10 * (served.plain.answer_seconds - served.speculative.answer_seconds)
    )
    slowest = served.speculative.first_token_seconds + 511 / (
        served.speedup_low * served.plain.tokens_per_second_per_user
    )
    assert found.cases["low"].seconds_saved_per_task == pytest.approx(10 * (served.plain.answer_seconds - slowest))


def test_a_speedup_that_the_user_has_anyway_is_the_baseline():
    assert plan({"serving.existing_speedup": 4}).seconds_saved_per_task < 0 < plan().seconds_saved_per_task
    with_mtp = scenario(preset_changes("Qwen/Qwen3.8-27B"))
    found = plan_payback(with_mtp)
    assert found.saving_from == "mtp"
    offer = next(notice for notice in found.notices if notice.code == "mtp_baseline")
    against_plain = plan_payback(with_mtp.changed(offer.changes)).seconds_saved_per_task
    assert found.seconds_saved_per_task < against_plain == pytest.approx(offer.facts["saved_seconds"])


def test_a_load_that_does_not_fit_saves_nothing():
    found = plan({"serving.users": 100_000})
    assert (found.seconds_saved_per_task, found.net_by_year) == (0, (-5000, -2000, -2000))
    assert "too_many_users" in codes(found)


def test_training_is_converted_and_its_range_enters_the_cases():
    bill, found = (
        plan_training(Scenario()).cost_range,
        plan(include_training=True, currency="eur", currency_per_usd=0.9),
    )
    costs = [case.one_off_cost for case in found.cases.values()]
    assert costs == pytest.approx([3000 + 0.9 * usd for usd in (bill.high, bill.middle, bill.low)])


@pytest.mark.parametrize(
    "drafter",
    [{"serving.drafter": "deepseek-ai/dspark_qwen3_4b_block7"}, preset_changes("deepseek-ai/DeepSeek-V4-Flash-0731")],
)
def test_a_drafter_that_exists_costs_no_training(drafter):
    assert plan(drafter, include_training=True).one_off.total == 3000


@pytest.mark.parametrize(
    ("others", "payback", "code"),
    [
        ({"serving.device": "m4_max"}, {"gpu_utilisation": 1}, "gpu_price_unknown"),
        ({"serving.requests_per_day": 1000}, {"seconds_saved_per_task": 30}, "saves_more_than_task"),
        ({"training.budget_usd": 10}, {"include_training": True}, "training_over_budget"),
        ({"training.device": "h20"}, {"include_training": True}, "training_price_unknown"),
    ],
)
def test_warnings(others, payback, code):
    assert code in codes(plan(others, **payback)) - codes(plan(**payback))


@pytest.mark.parametrize(
    ("payback", "field"),
    [
        ({"currency": "EUR", "include_training": True}, "currency_per_usd"),
        ({"currency": "EUR", "gpu_utilisation": 0.5}, "currency_per_usd"),
        ({"seconds_saved_per_task": 30, "seconds_saved_low": 40}, "seconds_saved_low"),
        ({"seconds_saved_per_task": 30, "seconds_saved_high": 20}, "seconds_saved_high"),
        ({"seconds_saved_per_task": 30, "seconds_per_task": 20}, "seconds_per_task"),
    ],
)
def test_refusals_name_their_field(payback, field):
    with pytest.raises(InputError) as refusal:
        plan(**payback)
    assert refusal.value.field == f"payback.{field}"


AT_SCALE = {"serving.users": 32, "serving.min_tokens_per_second": 150, "serving.requests_per_day": 20_000_000}


def test_a_smaller_training_plan_saves_less():
    assert plan({"data.samples": 20_000}).seconds_saved_per_task < plan().seconds_saved_per_task


def test_the_basis_is_waiting_time_until_an_input_that_old_links_lack_says_otherwise():
    assert plan().basis == plan(AT_SCALE, basis="waiting").basis == "waiting"
    assert plan(AT_SCALE).basis == plan({"decide.goal": "cost"}).basis == "gpu_cost"


def test_the_gpu_cost_saved_is_the_difference_of_serves_monthly_costs():
    capacity, found = plan_serving(scenario(AT_SCALE)).capacity, plan(AT_SCALE)
    saved = 12 * (capacity.plain.usd_per_month - capacity.speculative.usd_per_month)
    assert saved > 0
    assert found.net_by_year == pytest.approx((saved - 5000, saved - 2000, saved - 2000))
    assert found.cases["low"].net_by_year[1] < saved - 2000 < found.cases["high"].net_by_year[1]
    assert not found.is_example_volume


def test_serves_gpu_price_holds_unless_payback_has_its_own():
    priced = AT_SCALE | {"serving.gpu_usd_per_hour": 2}
    for own, price in ((None, 2), (5, 5)):
        found = plan(priced, gpu_price_per_hour=own)
        assert found.yearly["gpu_time_freed"] == pytest.approx(price * found.gpu_hours_freed_per_year)


def test_at_the_tasks_that_break_even_the_first_year_nets_nothing():
    found = plan()
    assert found.is_example_volume
    assert plan(tasks_per_year=round(found.break_even_tasks_per_year)).net_first_year == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("requests", [None, 20_000, 40_000, 75_000, 110_000, 10**6])
@pytest.mark.parametrize("replicas", [1, 3])
def test_the_volume_that_breaks_even_agrees_with_the_verdict_in_whole_replicas(requests, replicas):
    def at(volume):
        serving = {"serving.requests_per_day": volume, "serving.replicas": replicas, "serving.users": replicas}
        return plan(serving, basis="gpu_cost", one_off_cost=50_000 * (replicas - 1))

    found = at(requests)
    needed = found.break_even_requests_per_day
    assert (found.net_first_year >= 0) == ((requests or 0) > needed)
    assert at(0.999 * needed).net_first_year < 0 <= at(1.001 * needed).net_first_year


def test_requests_a_day_are_the_volume_of_a_typed_case_too():
    typed = {"seconds_saved_per_task": 30, "tasks_per_year": 5000, "answers_per_task": 2}
    found = plan({"serving.requests_per_day": 100}, **typed)
    assert (found.basis, found.saving_from) == ("waiting", "typed") and "one_volume" in codes(found)
    assert found.net_by_year == plan(**typed | {"tasks_per_year": 100 * 365 // 2}).net_by_year
