"""A stand-in for `vllm` or `sglang`, of known speed, for the trial's tests and benchmark.

It takes their start options and answers as their source does (vllm 0.36.0, sglang 1.0.1). The JSON in STAND_IN says how
each method behaves: see `Behaviour`. `python -m bench.stand_in vllm serve MODEL --port N` starts it.
"""

import argparse
import asyncio
import json
import os
import random
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

_HELP = "--spec-method ngram draft_model mtp eagle3 dflash dspark NGRAM STANDALONE NEXTN EAGLE EAGLE3 DFLASH DSPARK"
_SGLANG_METHODS = {"STANDALONE": "draft_model", "NEXTN": "mtp", "EAGLE": "mtp", None: "none"}


class Behaviour(NamedTuple):
    step_seconds: float = 0.004
    seconds_per_user: float = 0
    """Added to a step for each request in flight."""
    steps_per_draft: float = 0.1
    """What a round costs beyond one step, for each drafted token."""
    rate: float = 0
    """The chance of each draft's acceptance, once those before it are accepted."""
    first_token_seconds: float = 0.005
    cached_share: float = 0
    fault: str = ""
    """crash, hang, error, garbage or stall."""
    slower_per_start: float = 0
    """Drift: each start is this share slower than the one before."""


def install(folder: Path, behaviours: Mapping[str, Mapping[str, object]], *programs: str) -> dict[str, str]:
    """Puts it in the folder under these names, and gives the environment that finds it. `*` is for every method."""
    for program in programs:
        script = folder / program
        script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-S", __file__, program])} "$@"\n')
        script.chmod(0o755)
    settings = {"behaviours": behaviours, "log": str(folder / "events.jsonl")}
    return {"PATH": f"{folder}{os.pathsep}{os.defpath}", "STAND_IN": json.dumps(settings)}


class Server:
    def __init__(self, program: str, options: argparse.Namespace, settings: Mapping[str, Any]) -> None:
        config = json.loads(options.speculative_config or "{}")
        algorithm = options.speculative_algorithm
        self.method = config.get("method") or _SGLANG_METHODS.get(algorithm) or algorithm.lower()
        self.drafter = config.get("model") or options.speculative_draft_model_path or self.method
        window = options.speculative_num_draft_tokens
        self.k = config.get("num_speculative_tokens") or options.speculative_dspark_block_size or max(window - 1, 0)
        known = settings["behaviours"]
        self.does = Behaviour(**known.get("*", {}) | known.get(self.method, {}) | known.get(self.drafter, {}))
        self.program, self.options, self.log = program, options, Path(settings["log"])
        starts = self.log.read_text().count('"event": "start"') if self.log.exists() else 0
        self.slowness = (1 + self.does.slower_per_start) ** starts
        self.counts: Counter[str] = Counter()

    def note(self, event: str, **facts: object) -> None:
        with self.log.open("a") as log:
            log.write(json.dumps({"event": event, "pid": os.getpid(), "drafter": self.drafter, **facts}) + "\n")

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            path, body = first.split()[1], await reader.readexactly(int(headers.get("content-length", 0)))
            if self.options.api_key and headers.get("authorization") != f"Bearer {self.options.api_key}":
                _reply(writer, 401, '{"error": "Unauthorized"}')
            elif path == "/v1/chat/completions":
                await self.chat(json.loads(body), writer)
            elif (page := self.pages().get(path)) is not None:
                _reply(writer, 200, page)
            else:
                _reply(writer, 404, '{"detail": "Not Found"}')
            await writer.drain()
        except (ConnectionError, asyncio.IncompleteReadError):
            pass
        finally:
            writer.close()

    def pages(self) -> dict[str, str]:
        models = json.dumps({"object": "list", "data": [{"id": self.options.model_path or self.options.model}]})
        if self.program == "sglang":
            return {"/ready": "", "/v1/models": models}
        names = {"num_drafts": "rounds", "num_draft_tokens": "drafted", "num_accepted_tokens": "accepted"}
        series = (
            f'vllm:spec_decode_{name}_total{{engine="0"}} {self.counts[key]:.1f}\n' for name, key in names.items()
        )
        return {"/health": "", "/v1/models": models, "/metrics": "".join(series) * bool(self.k)}

    async def chat(self, request: dict[str, Any], writer: asyncio.StreamWriter) -> None:
        prompt, does = json.dumps(request["messages"]), self.does
        prompt_tokens, wanted = len(prompt) // 5, request["max_tokens"]
        self.note("request", request=request)
        self.counts["requests"] += 1
        if prompt_tokens + wanted > self.options.max_model_len:
            return _reply(writer, 400, '{"error": {"message": "This model\'s maximum context length is exceeded."}}')
        if does.fault == "error" and self.counts["requests"] == 4:
            return _reply(writer, 500, '{"error": {"message": "EngineCore encountered an issue."}}')
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        _send(writer, {"choices": [{"delta": {"role": "assistant", "content": ""}}]})
        self.counts["in_flight"] += 1
        try:
            rounds, accepted = await self.decode(prompt, wanted, writer)
        finally:
            self.counts["in_flight"] -= 1
        self.counts.update(rounds=rounds, drafted=rounds * self.k, accepted=accepted)
        if self.k and request.get("return_spec_tokens_details"):
            details = {"spec_verify_ct": rounds, "spec_num_proposed_drafts": rounds * self.k}
            _send(
                writer,
                {"choices": [], "sglext": {"spec_tokens_details": details | {"spec_num_correct_drafts": accepted}}},
            )
        if request["stream_options"]["include_usage"]:
            cached = {"cached_tokens": round(does.cached_share * prompt_tokens)}
            usage = {"prompt_tokens": prompt_tokens, "completion_tokens": wanted, "prompt_tokens_details": cached}
            _send(writer, {"choices": [], "usage": usage})
        _send(writer, "[DONE]")
        writer.write(b"0\r\n\r\n")
        return None

    async def decode(self, prompt: str, wanted: int, writer: asyncio.StreamWriter) -> tuple[int, int]:
        """Each chunk is due by the clock, so that delays do not add up. Rounds yield the mean length."""
        does, words = self.does, random.Random(prompt + self.does.fault)
        length = sum(does.rate**position for position in range(self.k + 1))
        due, sent, rounds = time.monotonic() + does.first_token_seconds * self.slowness, 0, 0
        while sent < wanted:
            tokens = min(1 + round(rounds * length), wanted) - sent
            step_seconds = (does.step_seconds + does.seconds_per_user * self.counts["in_flight"]) * self.slowness
            due += step_seconds * (1 + does.steps_per_draft * self.k) * tokens / length if sent else 0
            await asyncio.sleep(3600 if does.fault == "stall" and sent else due - time.monotonic())
            if writer.is_closing():
                raise ConnectionError
            sent, rounds = sent + tokens, rounds + 1
            text = "".join(f" w{words.randrange(10**6)}" for _ in range(tokens))
            _send(
                writer,
                {"choices": [{"delta": {"content": text}, "finish_reason": "length" if sent == wanted else None}]},
            )
        return rounds - 1, wanted - rounds

    async def serve(self) -> None:
        server = await asyncio.start_server(self.handle, self.options.host, self.options.port, backlog=2048)
        await server.serve_forever()


def _reply(writer: asyncio.StreamWriter, status: int, text: str) -> None:
    writer.write(f"HTTP/1.1 {status} X\r\nContent-Length: {len(text.encode())}\r\n\r\n{text}".encode())


def _send(writer: asyncio.StreamWriter, chunk: object) -> None:
    event = f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n".encode()
    writer.write(b"%x\r\n%b\r\n" % (len(event), event))


def main(program: str, *arguments: str) -> None:
    if program == "hf":
        return
    if arguments[-1] in ("--version", "version") or arguments[-1].startswith("--help"):
        print(_HELP if arguments[-1].startswith("--help") else "0.0.0+stand-in")
        return
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("model", nargs="?")
    for name in (
        "model-path",
        "speculative-config",
        "speculative-algorithm",
        "speculative-draft-model-path",
        "api-key",
    ):
        parser.add_argument(f"--{name}")
    for name in ("port", "speculative-num-draft-tokens", "speculative-dspark-block-size"):
        parser.add_argument(f"--{name}", type=int, default=0)
    parser.add_argument("--max-model-len", "--context-length", type=int, default=10**6)
    parser.add_argument("--host", choices=["127.0.0.1"], required=True)
    server = Server(program, parser.parse_known_args(arguments[1:])[0], json.loads(os.environ["STAND_IN"]))
    # As the real ones do, it leaves its work to another process.
    worker = subprocess.Popen(["sleep", "600"])
    server.note("start", argv=[program, *arguments], k=server.k, worker=worker.pid)
    if server.does.fault == "crash":
        sys.exit("INFO Loading weights\ntorch.OutOfMemoryError: CUDA out of memory.\nINFO Shutting down")
    if server.does.fault == "hang":
        time.sleep(600)
    asyncio.run(server.serve())


if __name__ == "__main__":
    main(*sys.argv[1:])
