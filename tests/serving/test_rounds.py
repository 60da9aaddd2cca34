"""A toy model on a toy device, worked by hand."""

import math
from dataclasses import replace

import pytest

from dspark_calc import Scenario, plan_serving
from dspark_calc.catalog.hardware import CPU, DEVICES, LINKS
from dspark_calc.core.results import term_id
from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.methods import METHODS
from dspark_calc.engines import ENGINES
from dspark_calc.forward import Network
from dspark_calc.forward.constants import FITTED
from dspark_calc.forward.timing import Batch, pass_terms
from dspark_calc.forward.work import Site, work_of
from dspark_calc.hardware import Cluster
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.serving.deployment import Deployment
from dspark_calc.serving.rounds import Speculation

DEVICE = replace(DEVICES["h100_sxm"], measured_read_bandwidth_gb_s=1000, measured_bf16_tflops_best=100)
HOST = replace(CPU, measured_read_bandwidth_gb_s=100, measured_bf16_tflops_best=2)
ONE = Cluster((DEVICE,), "single", host=HOST)
CONSTANTS = FITTED._replace(
    block_seconds=1e-4,
    token_seconds=1e-5,
    expert_matmul_share=0.5,
    routing_exponent=1,
    server_round_seconds=2e-3,
    desktop_token_seconds=1e-4,
    small_pass_seconds=1e-3,
    state_block_seconds=1e-5,
    cuda_narrow_share=0.25,
    host_share=0.5,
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
DENSE = replace(TARGET, bits=4, expert_bits=None, expert_params=0, expert_share=0)
HYBRID = replace(DENSE, state_bytes=1e8, keeps_state=True)
SMALL = Network(dense_params=5e8, head_params=2e8, bits=8, layers=2, hidden_size=1000)
DSPARK = Drafter(
    method=METHODS["dspark"],
    block_size=3,
    network=SMALL,
    captured_layers=2,
    vocab_size=1,
    draft_vocab=1,
    other_tensors=(Tensor("markov", (20_000_000,), Role.MARKOV),),
)
MTP, MODEL = (Drafter(method=METHODS[id], block_size=3, network=SMALL) for id in ("mtp", "draft_model"))
LOOKUP = Drafter(method=METHODS["ngram"], block_size=3)


def length_of(length):
    return plan_serving(Scenario().changed({"serving.draft_tokens": 3, "serving.accepted_length": length})).acceptance


def deployment(target=TARGET, engine="vllm", **fields):
    load = ServingInputs(users=2, prompt_tokens=900, answer_tokens=200)
    return Deployment(load, target, ONE, ENGINES[engine], CONSTANTS, **fields)


def milliseconds(breakdown):
    return {term_id(name): 1000 * breakdown[name] for name in breakdown.terms}


def round_ms(on, drafter, length=3, **fields):
    return milliseconds(Speculation(on, drafter, length_of(length), **fields).round(2, 3).modelled)


def pass_ms(on, *batch):
    return {term_id(name): 1000 * part for name, part in pass_terms(on.work, Batch(*batch), CONSTANTS).items()}


def arithmetic_ms(tokens):
    """Dense matmuls blend with the 2 ms of reading their weights. Attention and experts come on top."""
    dense = (DEVICE.tile_rows + tokens) * 0.016 + tokens * 0.004
    return math.hypot(2, dense) - 2 + tokens * (0.001 + 0.08 / 0.5)


def drafting_ms(tokens, drafted):
    return math.hypot(0.5, (DEVICE.tile_rows + tokens) * 0.006 + drafted * 0.004) + 0.4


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
    assert round_ms(deployment(), DSPARK) == pytest.approx(
        {
            "weights": 2,
            "experts": 4 * 255 / 256,
            "cache": 0.2,
            "arithmetic": arithmetic_ms(8),
            "launches": 4,
            "sampling": 0.08,
            "drafter_pass": drafting_ms(6, 6),
            "markov_steps": 3 * (0.01 + 2 * 0.0002 + 0.1),
            "overhead": 2,
        }
    )


@pytest.mark.parametrize("speed", [300, 50])
@pytest.mark.parametrize("is_tpot", [False, True])
def test_a_corrected_deployment_gives_the_measured_speed(speed, is_tpot):
    timing = deployment(correction=deployment().correction_for(2, speed, is_tpot)).plain_timing(2)
    assert (1 / timing.tpot_seconds if is_tpot else timing.tokens_per_second_per_user) == pytest.approx(speed)


def test_missed_time_grows_with_the_tokens_verified():
    slower = deployment(correction=deployment().correction_for(2, 1 / (deployment().step(2).total + 0.010), False))
    assert round_ms(slower, DSPARK)["unexplained_step"] == pytest.approx(10 * (8 + 8) / (8 + 2))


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


def test_a_servers_first_drafting_pass_takes_in_the_verified_positions():
    assert round_ms(deployment(), MTP)["drafter_pass"] == pytest.approx(drafting_ms(8, 2) + 2 * drafting_ms(2, 2))


def test_a_small_model_pays_a_desktop_engine_for_each_pass():
    overheads = [round_ms(deployment(DENSE, "llama_cpp"), drafter)["overhead"] for drafter in (MTP, MODEL)]
    assert overheads == pytest.approx([0.6, 0.6 + 3])


@pytest.mark.parametrize(
    ("engine", "logged", "verified"),
    [
        ("vllm", None, 3),
        ("sglang", 1, 3),
        ("llama_cpp", None, 3 * 2 * (length_of(1.15).length_at(1) - 1)),
        ("llama_cpp", 1, 1),
    ],
)
def test_servers_verify_a_whole_window_of_lookup_and_llama_cpp_what_it_found(engine, logged, verified):
    terms = round_ms(deployment(engine=engine), LOOKUP, 1.15, lookup_verified=logged)
    assert terms["sampling"] == pytest.approx(0.01 * 2 * (1 + verified))
    assert "drafter_pass" not in terms


def test_llama_cpp_pays_for_each_token_of_a_small_quantized_batch_up_to_eight():
    def narrow_ms(tokens):
        on = deployment(DENSE, "llama_cpp")
        wide = pass_terms(on.work._replace(narrow_seconds=0), Batch(1, tokens), CONSTANTS)
        return sum(pass_ms(on, 1, tokens).values()) - 1000 * sum(wide.values())

    assert [narrow_ms(tokens) for tokens in (1, 4, 8, 16)] == pytest.approx([0, 3 * 0.08, 7 * 0.08, 7 * 0.08])
    assert deployment(replace(DENSE, bits=16), "llama_cpp").work.narrow_seconds == 0


def test_a_hybrid_keeps_a_state_for_each_position_but_llama_cpp_replays_for_a_small_model():
    on = deployment(HYBRID, "llama_cpp")
    assert round_ms(on, MTP)["rollback"] == round_ms(deployment(HYBRID), MODEL)["rollback"] == pytest.approx(3 * 0.2)
    copy_ms = 1000 * 1e8 / ONE.host_link_bytes_per_second
    assert round_ms(on, MODEL, 4)["rollback"] == pytest.approx(2 * copy_ms, rel=0.01)
    assert round_ms(on, MODEL, 1)["rollback"] == pytest.approx(4 * copy_ms + 1000 * on.step(2).total, rel=0.01)


def test_the_cpu_reads_every_host_expert_that_any_token_picks():
    on = deployment(engine="llama_cpp", host_layers=5)
    for tokens, reached in ((1, 1 / 2), (4, 15 / 16)):
        terms = pass_ms(on, 1, tokens)
        assert (terms["experts"], terms["host"]) == pytest.approx((2 * reached, math.hypot(40 * reached, 2 * tokens)))


def test_from_32_tokens_on_the_device_fetches_the_hosts_weights_for_each_512():
    on, copy_ms = deployment(engine="llama_cpp", host_layers=5), 1000 * 2e9 / ONE.host_link_bytes_per_second
    assert pass_ms(on, 1, 31)["host"] == pytest.approx(math.hypot(40, 62))
    assert pass_ms(on, 1, 32)["host"] == pytest.approx(copy_ms)
    assert pass_ms(on, 0, 1, 1200)["host"] == pytest.approx(1201 / 512 * copy_ms)


def test_a_dense_layer_takes_its_cache_to_the_host():
    terms = pass_ms(deployment(DENSE, "llama_cpp", host_layers=5), 1, 1)
    assert (terms["weights"], terms["cache"], terms["host"]) == pytest.approx((0.3, 0.05, math.hypot(4, 0.4) + 1))
