"""SpecForge's online capture: patched SGLang servers put hidden states in a Mooncake store, in host memory."""

from dataclasses import dataclass

from dspark_calc.training.job import Job
from dspark_calc.training.launch import steps
from dspark_calc.training.launch.model import Setting, Step
from dspark_calc.training.launch.shell import Expanded, Filled, Word, command, shell_word
from dspark_calc.training.launch.steps import Servers
from dspark_calc.training.trainers.specforge import samples_in_flight, store_bytes

_HOST = Setting("CAPTURE_HOST", "The address of the machine that runs the target.")
_OWN_ADDRESS = Setting("MOONCAKE_LOCAL_HOSTNAME", "This machine's own address. It differs on each machine.")
_RPC_PORT, _METADATA_PORT = 35551, 35880
_CONTEXT_HEADROOM_TOKENS = 7
_ATTEMPT = Setting("ATTEMPT", "SpecForge refuses the folders of an earlier attempt, so change this for each.", "1")


def memory_share(job: Job, servers: Servers) -> float:
    """What SGLang may take for weights and KV cache. Captured states need the rest; its own 0.4 is the least."""
    weights = job.target.weight_bytes / (servers.gpus_each * job.machine.capacity_bytes)
    return round(min(max(weights + 0.15, 0.4), 0.92), 2)


@dataclass(frozen=True)
class OnlineCapture:
    job: Job
    servers: Servers

    @property
    def managed(self) -> bool:
        """SpecForge starts the store and the servers itself when they share one machine with the trainer."""
        return self.servers.fit_beside_trainer(self.job)

    def settings(self) -> tuple[Setting, ...]:
        attempt = [_ATTEMPT] if self.job.machine.nodes.machines > 1 else []
        return (
            () if self.managed else (_HOST, _OWN_ADDRESS, *attempt, *steps.layer_settings(self.job, "target_layer_ids"))
        )

    def runtime(self) -> dict[str, int]:
        low, high = samples_in_flight(self.job)
        return {"in_flight_low_watermark": low, "in_flight_high_watermark": high}

    def deployment(self, from_settings: str) -> dict[str, object]:
        services: dict[str, object] = {"backend": "mooncake", "control_dir": from_settings}
        if self.managed:
            services["managed_local"] = {
                "trainer_cuda_visible_devices": [str(gpu) for gpu in range(self.job.inputs.count)],
                "mooncake": {"global_segment_size_bytes": self._store_bytes_per_copy()},
                "capture_servers": [self._managed_server(copy) for copy in range(self.servers.copies)],
            }
        else:
            services |= {"consumer_state_dir": from_settings, "mooncake_protocol": "tcp"}
        return {"mode": "disaggregated", "disaggregated": services}

    def overrides(self) -> list[Word]:
        key = "deployment.disaggregated"
        # Each attempt needs fresh folders. Commands on several machines must agree on theirs, so the user names it.
        attempt = "$(date +%s)" if self.job.machine.nodes.machines == 1 else f"${{{_ATTEMPT.name}:?}}"
        control = steps.in_work(f"control-{attempt}", f"{key}.control_dir=")
        if self.managed:
            return [control]
        host = f"${{{_HOST.name}}}"
        first, *others = (f":{steps.SGLANG_PORT + copy}'" for copy in range(self.servers.copies))
        return [
            control,
            Expanded(f'"{key}.consumer_state_dir=$(mktemp -d)"'),
            Filled(_HOST, f"{key}.server_urls=['http://", f",'http://{host}".join([first, *others]) + "]"),
            Filled(_HOST, f"{key}.mooncake_metadata_server=http://", f":{_METADATA_PORT}/metadata"),
            Filled(_HOST, f"{key}.mooncake_master_server_addr=", f":{_RPC_PORT}"),
        ]

    def server_steps(self, strategy: str) -> list[Step]:
        patch = Step(
            "Patch SGLang",
            command(("bash", "scripts/apply_sglang_spec_capture_patch.sh")),
            "Online capture also needs the mooncake-transfer-engine package on every machine.",
        )
        if self.managed:
            return [patch]
        store = command(
            ("mooncake_master", f"--rpc_port={_RPC_PORT}"),
            ("--enable_http_metadata_server=true", f"--http_metadata_server_port={_METADATA_PORT}"),
        )
        where = "Run it on the capture machine, in a network that you trust: it has no password."
        return [
            patch,
            Step("Start the store", store, f"{where} {steps.WAIT_NOTE}"),
            Step("Start the capture servers", self._servers(strategy), f"{where} {steps.WAIT_NOTE}"),
        ]

    def _gpus_of(self, copy: int) -> range:
        first = (self.job.inputs.count if self.managed else 0) + copy * self.servers.gpus_each
        return range(first, first + self.servers.gpus_each)

    def _store_bytes_per_copy(self) -> int:
        return store_bytes(self.job) // self.servers.copies

    def _managed_server(self, copy: int) -> dict[str, object]:
        return {
            "port": steps.SGLANG_PORT + copy,
            "cuda_visible_devices": [str(gpu) for gpu in self._gpus_of(copy)],
            "tp_size": self.servers.gpus_each,
            "mem_fraction_static": memory_share(self.job, self.servers),
        }

    def _servers(self, strategy: str) -> str:
        job = self.job
        environment = (
            f"export MOONCAKE_MASTER_SERVER_ADDR={shell_word(Filled(_HOST, after=f':{_RPC_PORT}'))}",
            f"export MOONCAKE_METADATA_SERVER={shell_word(Filled(_HOST, 'http://', f':{_METADATA_PORT}/metadata'))}",
            f"export MOONCAKE_PROTOCOL=tcp MOONCAKE_GLOBAL_SEGMENT_SIZE={self._store_bytes_per_copy()}",
        )
        servers = (
            command(
                ("python", "-m", "sglang.launch_server", "--model-path", steps.target(job)),
                ("--host", _HOST, "--port", steps.SGLANG_PORT + copy, "--tp-size", self.servers.gpus_each),
                ("--mem-fraction-static", memory_share(job, self.servers), "--chunked-prefill-size", -1),
                ("--context-length", job.data.max_tokens + _CONTEXT_HEADROOM_TOKENS, "--skip-tokenizer-init"),
                ("--enable-spec-capture", "--spec-capture-method", strategy),
                ("--spec-capture-aux-layer-ids", *steps.layer_words(job)),
                gpus=self._gpus_of(copy),
            )
            + " &"
            for copy in range(self.servers.copies)
        )
        return "\n".join((*environment, *servers, "wait"))
