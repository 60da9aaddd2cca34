import pytest

from dspark_calc import InputError, Scenario


def read(path, text):
    return Scenario().changed({path: text}).value(path)


@pytest.mark.parametrize(
    ("path", "text", "value"),
    [
        ("training.disk_tb", "8tb", 8),
        ("training.disk_tb", "8T", 8),
        ("training.disk_tb", "8 terabyte", 8),
        ("training.disk_tb", "500 gigs", 0.5),
        ("training.memory_gib", "24 gibibytes", 24),
        ("training.count", "4 cards", 4),
        ("serving.count", "2 GPUs", 2),
        ("data.samples", "40k conversations", 40_000),
        ("serving.host_bandwidth_gb_s", "DDR5-6000, two channels", 96),
        ("serving.host_bandwidth_gb_s", "ddr5 6000", 96),
        ("serving.host_bandwidth_gb_s", "dual-channel DDR4-3200 MHz", 51.2),
        ("serving.host_bandwidth_gb_s", "DDR5-4800 (12 channels)", 460.8),
        ("training.disk_tb", "500 GB", 0.5),
        ("training.disk_tb", "2,000\u00a0GB", 2),
        ("training.disk_tb", "1 TiB", 1.099511627776),
        ("training.memory_gib", "24564 MiB", 24564 / 1024),
        ("training.memory_gib", "24,564MiB", 24564 / 1024),
        ("training.host_memory_gb", "1.5 TB", 1500),
        ("training.bandwidth_gb_s", "3.35 TB/s", 3350),
        ("training.link_gb_s", "100 Gb/s", 12.5),
        ("training.link_gb_s", "100gbps", 12.5),
        ("training.link_gb_s", "100 Gbit/s", 12.5),
        ("training.link_gb_s", "100 GBps", 100),
        ("training.link_gb_s", "100 gb/s", 100),
        ("training.tflops", "1.2 PFLOPS", 1200),
        ("training.deadline_days", "72h", 3),
        ("training.deadline_days", "1 day", 1),
        ("training.deadline_days", "2 weeks", 14),
        ("training.measured_step_seconds", "930ms", 0.93),
        ("training.measured_step_seconds", "1.5 min", 90),
        ("training.measured_step_seconds", "2.31s/it", 2.31),
        ("training.gpu_usd_per_hour", "$2.50/hr", 2.5),
        ("training.gpu_usd_per_hour", "2.50 USD per hour", 2.5),
        ("training.gpu_usd_per_hour", "$2.50 an hour", 2.5),
        ("training.gpu_usd_per_hour", "$2.50/GPU-hour", 2.5),
        ("training.gpu_usd_per_hour", "$48/day", 2),
        ("training.gpu_usd_per_hour", "2.5 $/hour", 2.5),
        ("training.storage_usd_per_tb_month", "$0.023/GB-month", 23),
        ("training.usd_per_kwh", "15¢/kWh", 0.15),
        ("training.budget_usd", "$3k", 3000),
        ("training.budget_usd", "3,000 USD", 3000),
        ("training.budget_usd", "$1.2M", 1_200_000),
        ("training.gpu_watts", "0.45 kW", 450),
        ("serving.plain_tokens_per_second", "45 tok/s", 45),
        ("serving.plain_tokens_per_second", "45 t/s", 45),
        ("serving.plain_tokens_per_second", "45 tokens per second", 45),
        ("serving.prompt_tokens_per_second", "12k tok/s", 12_000),
        ("serving.existing_speedup", "1.8x", 1.8),
        ("serving.prompt_tokens", "16k tokens", 16_000),
        ("serving.target_bits", "4-bit", 4),
        ("serving.users", "30 users", 30),
        ("training.count", "8x", 8),
        ("data.samples", "1.3 million", 1_300_000),
        ("payback.seconds_saved_per_task", "−2 min", -120),
    ],
)
def test_an_amount_is_converted_to_its_fields_unit(path, text, value):
    assert read(path, text) == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("training.measured_step_seconds", "1m", "ambiguous. This field is in s"),
        ("training.deadline_days", "2M", "ambiguous. This field is in days"),
        ("training.memory_gib", "512m", "ambiguous. This field is in GiB"),
        ("training.disk_tb", "8 GB/s", "is in TB"),
        ("training.measured_step_seconds", "2.3 it/s", "is in s"),
        ("training.measured_step_seconds", "1h 30min", "is in s"),
        ("serving.plain_tokens_per_second", "22 ms", "is in tokens/s"),
        ("training.budget_usd", "€4500", "US dollars"),
        ("data.samples", "8 GB", "not a number"),
        ("data.samples", "$5", "not a number"),
        ("training.disk_tb", "10⁶", "not a number"),
        ("training.disk_tb", "TB", "not a number"),
    ],
)
def test_a_unit_that_cannot_be_told_or_converted_is_refused(path, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(path, text)
    assert refusal.value.field == path


def test_an_amounts_sign_sets_the_currency_unless_another_is_named():
    euros = Scenario().changed({"payback.one_off_cost": "€4500"}).payback
    assert (euros.one_off_cost, euros.currency) == (4500, "EUR")
    assert Scenario().changed({"payback.one_off_cost": "$9", "payback.currency": "CAD"}).payback.currency == "CAD"
    with pytest.raises(InputError, match="is in EUR, but the currency is “USD”"):
        Scenario().changed({"payback.one_off_cost": "4500 €", "payback.currency": "USD"})


@pytest.mark.parametrize("text", ["4 x DDR5-6000", "LPDDR5X-8533", "64 GB DDR5-6000"])
def test_memory_whose_channels_cannot_be_told_is_asked_about(text):
    with pytest.raises(InputError, match="2 channels"):
        read("serving.host_bandwidth_gb_s", text)
