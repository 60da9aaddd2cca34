"""A toy model on a toy device, worked by hand."""

import math
from dataclasses import replace

import pytest

from dspark_calc import Scenario, plan_serving
from dspark_calc.catalog.hardware import DEVICES, LINKS
from dspark_calc.core.results import term_id
from dspark_calc.engines import ENGINES
from dspark_calc.forward import LOOKUP, Network, Proposer, mtp_proposer
from dspark_calc.forward.constants import FITTED
from dspark_calc.forward.work import Site, work_of
from dspark_calc.hardware import Cluster
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.serving.deployment import Deployment
from dspark_calc.serving.rounds import Speculation

DEVICE = replace(DEVICES["h100_sxm"], measured_read_bandwidth_gb_s=1000, measured_bf16_tflops_best=100)
ONE = Cluster((DEVICE,), "single")
CONSTANTS = FITTED._replace(
    block_seconds=1e-4,
    token_seconds=1e-5,
    expert_matmul_share=0.5,
    routing_exponent=1,
    server_round_seconds=2e-3,
    tokens_per_pass=8,
)
TARGET = Network(
    dense_params=1e9,
    head_params=2e8,
    bits=16,
    expert_bits=4,
    layers=10,
    hidden_size=1000,
    expert_params=8e9,
    expert_share=0.5,
    kv_bytes=lambda tokens: 1e5 * tokens,
    kv_heads=2,
)
DRAFTER = Proposer(
    network=Network(dense_params=5e8, head_params=2e8, bits=8, layers=2, hidden_size=1000),
    captured_layers=2,
    markov_params=1e7,
)
LENGTH_OF_3 = plan_serving(Scenario().changed({"serving.draft_tokens": 3, "serving.accepted_length": 3})).acceptance


def deployment(**inputs):
    load = ServingInputs(**{"users": 2, "prompt_tokens": 900, "answer_tokens": 200} | inputs)
    return Deployment(load, TARGET, ONE, ENGINES["vllm"], CONSTANTS)


def milliseconds(breakdown):
    return {term_id(name): 1000 * breakdown[name] for name in breakdown.terms}


def arithmetic_ms(tokens):
    """Dense matmuls blend with the 2 ms of reading their weights. Attention and experts come on top."""
    dense = (DEVICE.tile_rows + tokens) * 0.016 + tokens * 0.004
    return math.hypot(2, dense) - 2 + tokens * (0.001 + 0.08 / 0.5)


def test_a_decode_step():
    assert milliseconds(deployment().step(2)) == pytest.approx(
        {
            "weights": 2,
            "experts": 4 * 3 / 4,
            "cache": 0.2,
            "arithmetic": arithmetic_ms(2),
            "launches": 4,
            "sampling": 0.02,
        }
    )


def test_a_round():
    drafting = (DEVICE.tile_rows + 6) * 0.006 + 6 * 0.004
    assert milliseconds(Speculation(deployment(), DRAFTER, LENGTH_OF_3).round(2, 3).modelled) == pytest.approx(
        {
            "weights": 2,
            "experts": 4 * 255 / 256,
            "cache": 0.2,
            "arithmetic": arithmetic_ms(8),
            "launches": 4,
            "sampling": 0.08,
            "drafter_pass": math.hypot(0.5, drafting) + 0.4,
            "markov_steps": 3 * (0.01 + 2 * 0.0002 + 0.1),
            "overhead": 2,
        }
    )


@pytest.mark.parametrize("speed", [300, 50])
def test_an_anchored_step_is_the_measured_one(speed):
    assert deployment(plain_tokens_per_second=speed).step(2).total == pytest.approx(1 / speed)


def test_missed_time_grows_with_the_tokens_verified():
    slower = deployment(plain_tokens_per_second=1 / (deployment().step(2).total + 0.010))
    terms = milliseconds(Speculation(slower, DRAFTER, LENGTH_OF_3).round(2, 3).modelled)
    assert terms["unexplained_step"] == pytest.approx(10 * (8 + 8) / (8 + 2))


def test_tensor_ranks_share_the_weights_but_repeat_a_small_cache():
    work = work_of(TARGET, Site(Cluster((DEVICE,) * 4, "tensor", (LINKS["pcie5"],) * 3), True, 1000, 0))
    assert (work.weights_seconds, work.cache_seconds) == pytest.approx((0.002 / 4, 0.0001 / 2))
    assert (work.latency_seconds, work.inside_link_seconds) == pytest.approx((20 * 27.5e-6, 20 * 1.5 * 2000 / 55.43e9))


def test_an_expert_split_repeats_the_dense_weights_but_no_cache():
    work = work_of(TARGET, Site(Cluster((DEVICE,) * 4, "expert", (LINKS["pcie5"],) * 3), True, 1000, 0))
    assert (work.weights_seconds, work.experts_seconds, work.cache_seconds) == pytest.approx((0.002, 0.001, 0.0001 / 4))


def test_pipeline_stages_work_in_turn_and_each_hop_has_its_own_link():
    slow = replace(DEVICE, measured_read_bandwidth_gb_s=250)
    three = Cluster((DEVICE, DEVICE, slow), "pipeline", (LINKS["usb4"], LINKS["ethernet_1g"]))
    work = work_of(TARGET, Site(three, True, 1000, 0))
    assert work.weights_seconds == pytest.approx(0.002 * (1 + 1 + 4) / 3)
    assert (work.latency_seconds, work.network_link_seconds) == pytest.approx((204e-6, 2000 / 1.1e9 + 2000 / 0.1175e9))


def test_mtp_pays_for_a_pass_with_each_token_and_lookup_for_none():
    one, three = (Speculation(deployment(), mtp_proposer(TARGET), LENGTH_OF_3).round(2, k).modelled for k in (1, 3))
    assert three["drafter_pass"] == pytest.approx(3 * one["drafter_pass"])
    assert Speculation(deployment(), LOOKUP, LENGTH_OF_3).round(2, 3).modelled.get("drafter_pass") == 0
