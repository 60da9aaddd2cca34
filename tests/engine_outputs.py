"""What the engines print. llama.cpp's lines are from runs of build 9222, and the others follow their source."""

VLLM_LOG = (
    "(APIServer pid=1) INFO 10-11 08:00:10 [metrics.py:120] SpecDecoding metrics: Mean acceptance length: 2.93, "
    "Accepted throughput: 10.60 tokens/s, Drafted throughput: 38.50 tokens/s, Accepted: 106 tokens, Drafted: 385 "
    "tokens, Per-position acceptance rate: 0.691, 0.418, 0.382, 0.182, 0.127, 0.073, 0.055, Avg Draft acceptance "
    "rate: 27.5%"
)
SGLANG_LOG = "Decode batch, #running-req: {}, #token: 900, accept len: {}, accept rate: {}, cuda graph: True"
LLAMA_LOG = "slot print_timing: id  0 | draft acceptance = 0.59195 (  824 accepted /  1392 generated), mean len =  5.14"
LLAMA_RATE = "draft acceptance rate = 0.74638 (  103 accepted /   138 generated)"
LLAMA_STATISTICS = (
    "0.02.692.866 I statistics draft-simple: #calls(b,g,a) = 1 46 46, #gen drafts = 46, #acc drafts = 40, "
    "#gen tokens = 138, #acc tokens = 103, dur(b,g,a) = 0.003, 611.953, 0.071 ms"
)
LLAMA_POSITIONS = (
    "draft acceptance = 0.6 ( 240 accepted / 400 generated), mean acceptance length = 3.40, "
    "acceptance rate per position = (0.8, 0.7, 0.5, 0.4)"
)
LLAMA_START = "0.00.102.347 I srv          main: loading model\n"


def llama_timing(milliseconds, tokens=150):
    return (
        "0.02.692.726 I slot print_timing: id  0 | task 82 | \n"
        "prompt eval time =     250.00 ms /   500 tokens (    0.50 ms per token,  2000.00 tokens per second)\n"
        f"       eval time = {milliseconds:10.2f} ms / {tokens:5} tokens (    4.25 ms per token,   235.49 tokens per "
        "second)\n      total time =     677.08 ms /   650 tokens\n"
    )


LLAMA_BENCH = """\
| model                          |       size |     params | backend    | ngl |            test |                  t/s |
| ------------------------------ | ---------: | ---------: | ---------- | --: | --------------: | -------------------: |
| qwen3 4B Q8_0                  |   3.98 GiB |     4.02 B | CUDA       |  99 |           pp512 |      9019.50 ± 12.10 |
| qwen3 4B Q8_0                  |   3.98 GiB |     4.02 B | CUDA       |  99 |           tg128 |        152.91 ± 0.40 |
| qwen3 4B Q8_0                  |   3.98 GiB |     4.02 B | CUDA       |  99 |  pp512 @ d16384 |       3524.97 ± 9.00 |
| qwen3 4B Q8_0                  |   3.98 GiB |     4.02 B | CUDA       |  99 |  tg128 @ d16384 |         99.33 ± 0.10 |

build: 3c585b3 (1)
"""
LLAMA_BATCHED_BENCH = """\
main: n_kv_max = 16384, n_batch = 2048, n_ubatch = 512, flash_attn = -1, is_pp_shared = 0, n_gpu_layers = -1

|    PP |     TG |    B |   N_KV |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |      T s |    S t/s |
|-------|--------|------|--------|----------|----------|----------|----------|----------|----------|
|   512 |    512 |    1 |   1024 |    0.064 |  8000.00 |    3.413 |   150.00 |    3.477 |   294.48 |
|   512 |    512 |    8 |   8192 |    0.455 |  9000.00 |    4.267 |   960.00 |    4.722 |  1734.94 |
"""


def _table(rows):
    lines = "".join(f"{label + ':':<40} {value:<10}\n" for label, value in rows.items())
    return f"============ Serving Benchmark Result ============\n{lines}{'=' * 50}\n"


def _results(users, tpot_ms):
    requests = 4 * users
    return {
        "Successful requests": requests,
        "Benchmark duration (s)": f"{4 * (50 + 511 * tpot_ms) / 1000:.2f}",
        "Total input tokens": 512 * requests,
        "Total generated tokens": 512 * requests,
        "Peak concurrent requests": 2 * users,
        "Mean TTFT (ms)": "50.00",
        "Median TTFT (ms)": "41.00",
        "Mean TPOT (ms)": f"{tpot_ms:.2f}",
        "Median TPOT (ms)": "1.00",
        "Mean ITL (ms)": "9.99",
    }


def vllm_bench(tpot_ms, *, users=1, drafts=False):
    acceptance = {
        "Acceptance rate (%)": "50.00",
        "Acceptance length": "3.00",
        "Drafts": 680 * users,
        "Draft tokens": 2720 * users,
        "Accepted tokens": 1360 * users,
        "  Position 0": "80.00",
    }
    return _table({"Maximum request concurrency": users} | _results(users, tpot_ms) | (acceptance if drafts else {}))


def sglang_bench(tpot_ms, *, users=1, drafts=False):
    head = {"Backend": "sglang", "Traffic request rate": "inf", "Max request concurrency": users}
    tail = {"Total generated tokens (retokenized)": 7, "Concurrency": f"{users:.2f}"}
    return _table(head | _results(users, tpot_ms) | tail | ({"Accept length": "3.00"} if drafts else {}))


def counters(prefix, labels=""):
    totals = {"drafts": "1000.0", "draft_tokens": "4e+03", "accepted_tokens": "2000.0"}
    name, braces = f"{prefix}:spec_decode_num_", f"{{{labels}}}" * bool(labels)
    lines = []
    for counter, value in totals.items():
        lines += [f"# TYPE {name}{counter}_total counter", f"{name}{counter}_total{braces} {value}"]
        lines.append(f"{name}{counter}_created{braces} 1.7602e+09")
    lines += [f'{name}accepted_tokens_per_pos_total{{position="{at}"}} {800 - 200 * at}.0' for at in range(4)]
    return "\n".join(lines) + "\n"


SGLANG_COUNTERS = """\
# HELP sglang:spec_accept_length Mean acceptance length of speculative decoding.
sglang:spec_accept_length{model_name="Qwen/Qwen3-4B",tp_rank="0"} 2.5
sglang:spec_num_draft_tokens{model_name="Qwen/Qwen3-4B",tp_rank="0"} 5.0
sglang:spec_verify_calls_total{model_name="Qwen/Qwen3-4B"} 1000.0
sglang:generation_tokens_total{is_streaming="true",model_name="Qwen/Qwen3-4B"} 2010.0
sglang:generation_tokens_total{is_streaming="false",model_name="Qwen/Qwen3-4B"} 1000.0
sglang:num_requests_total{is_streaming="true",model_name="Qwen/Qwen3-4B"} 10.0
"""
MLX_VLM = """\
==========
Prompt: 500 tokens, 812.500 tokens-per-sec
Generation: 512 tokens, 61.250 tokens-per-sec
Peak memory: 5.120 GB
Speculative decoding: 3.00 accepted tokens/round (2.00 accepted drafts/round, 50.0% of drafted, avg draft 4.00) over \
170 rounds
"""
MLX_DSPARK = (
    "  512 tokens · 9.10s · \x1b[1m56.3 tok/s\x1b[0m end-to-end · 61.2 tok/s decode · prefill 0.73s · "
    "accept 3.00/round · 171 target fwds"
)
VLLM_V0_LOG = "".join(
    f"INFO 01-05 10:00:{second} metrics.py:367] Speculative metrics: Draft acceptance rate: 0.640, System efficiency: "
    f"0.598, Number of speculative tokens: 3, Number of accepted tokens: {accepted}, Number of draft tokens: "
    f"{drafted}, Number of emitted tokens: {emitted}.\n"
    for second, accepted, drafted, emitted in (("05", 1800, 3000, 2200), ("10", 3840, 6000, 4780))
)
VLLM_V0_COUNTERS = """\
vllm:spec_decode_efficiency{model_name="a"} 0.5975
vllm:spec_decode_num_accepted_tokens_total{model_name="a"} 3840.0
vllm:spec_decode_num_draft_tokens_total{model_name="a"} 6000.0
vllm:spec_decode_num_emitted_tokens_total{model_name="a"} 4780.0
"""
VLLM_RATE_LOG = "SpecDecoding metrics: Draft acceptance rate: 50.0%, Accepted: 150 tokens, Drafted: 300 tokens"
VLLM_LOG_WITHOUT_BONUS = (
    VLLM_RATE_LOG.replace("Accepted", "Mean acceptance length: 1.50, Accepted")
    + ", Per-position acceptance rate: 0.700, 0.500, 0.300"
)
VLLM_START = (
    "INFO 10-11 07:58:02 [core.py:93] Initializing a V1 LLM engine (v0.36.0) with config: model='Qwen/Qwen3-8B', "
    "speculative_config=SpeculativeConfig(method='eagle3', model='AngelSlim/Qwen3-8B_eagle3', num_spec_tokens=7)\n"
)
LLAMA_SPECULATIVE = """\
encoded   14 tokens in    0.091 seconds, speed:  153.846 t/s
decoded  300 tokens in    5.000 seconds, speed:   60.000 t/s

n_draft   = 4
n_predict = 300
n_drafted = 400
n_accept  = 200
accept    = 50.000%
"""
OLLAMA = """\
total duration:       11.2s
load duration:        24.1ms
prompt eval count:    500 token(s)
prompt eval duration: 250ms
prompt eval rate:     2000.00 tokens/s
eval count:           512 token(s)
eval duration:        10.24s
eval rate:            50.00 tokens/s
"""
LM_STUDIO = "50.00 tok/sec • 301 tokens • 0.25s to first token • Stop reason: EOS Token Found"
LM_STUDIO_CHAT = """\
Prediction Stats:
  Stop Reason: eosFound
  Tokens/Second: 50.00
  Time to First Token: 0.250s
  Prompt Tokens: 500
  Predicted Tokens: 301
  Total Tokens: 801
"""
LM_STUDIO_RESPONSE = """\
{
  "usage": {"prompt_tokens": 500, "completion_tokens": 301, "total_tokens": 801},
  "stats": {
    "tokens_per_second": 50.0,
    "time_to_first_token": 0.25,
    "draft_model": "qwen3-0.6b",
    "total_draft_tokens_count": 400,
    "accepted_draft_tokens_count": 200,
    "rejected_draft_tokens_count": 180
  }
}
"""
