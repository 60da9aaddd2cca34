# mypy: ignore-errors
"""The half of `check_engine_commands` that runs in the engine's own Python. It reads the commands from its input."""

import argparse
import json
import os
import sys
import traceback
from contextlib import suppress
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock, patch

GPU_PACKAGES = (
    "torchvision",
    "torchaudio",
    "torchcodec",
    "sgl_kernel",
    "vllm._C_stable_libtorch",
    "vllm.vllm_flash_attn",
)
CONTEXT_OPTIONS = {"vllm": "--max-model-len", "sglang": "--context-length"}
MEMORY_MIB = 180_000


class StandIns:
    """Modules that need a GPU build, and that no check of a config calls."""

    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name.startswith(GPU_PACKAGES) else None

    def create_module(self, spec):
        return MagicMock(__name__=spec.name, __spec__=spec, __path__=[])

    def exec_module(self, module):
        pass


def vllm_checker():
    import vllm.platforms
    from vllm.platforms.cuda import NonNvmlCudaPlatform
    from vllm.platforms.interface import DeviceCapability

    class Gpu(NonNvmlCudaPlatform):
        capability = 90
        get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(*divmod(cls.capability, 10)))
        get_device_name = classmethod(lambda cls, device_id=0: "NVIDIA")
        get_device_total_memory = classmethod(lambda cls, device_id=0: MEMORY_MIB * 2**20)
        device_count = classmethod(lambda cls: 8)
        is_integrated_gpu = classmethod(lambda cls, device_id=0: False)
        num_compute_units = classmethod(lambda cls, device_id=0: 132)

    vllm.platforms.current_platform = Gpu()
    for kernel in (
        "cutlass_scaled_mm_supports_block_fp8",
        "cutlass_scaled_mm_supports_fp8",
        "cutlass_group_gemm_supported",
    ):
        patch(f"vllm._custom_ops.{kernel}", return_value=True).start()
    from vllm.triton_utils import triton

    # Without a GPU it has a placeholder for Triton, whose configs the recurrent models' modules cannot read.
    triton.Config = lambda kwargs, **options: argparse.Namespace(
        kwargs=kwargs, **{"num_stages": 3, "num_warps": 4} | options
    )
    from vllm.benchmarks.serve import add_cli_args
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.cli.serve import make_arg_parser, validate_parsed_serve_args
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    patch("vllm.model_executor.models.registry._run_in_subprocess", lambda function: function()).start()
    serve, bench = make_arg_parser(FlexibleArgumentParser()), FlexibleArgumentParser()
    add_cli_args(bench)

    def check(argv, capability):
        if argv[1] == "bench":
            return bench.parse_args(argv[3:])
        Gpu.capability, options = capability, serve.parse_args(argv[2:])
        options.model = options.model_tag
        validate_parsed_serve_args(options)
        return AsyncEngineArgs.from_cli_args(options).create_engine_config(UsageContext.OPENAI_API_SERVER)

    return check


def sglang_checker():
    from sglang.srt.utils import device

    patch.object(device, "get_nvgpu_memory_capacity", lambda: MEMORY_MIB).start()
    from sglang.benchmark.traffic_args import TrafficArgs
    from sglang.srt.runtime_context import override_platform
    from sglang.srt.server_args import prepare_server_args

    bench = argparse.ArgumentParser(allow_abbrev=False)
    TrafficArgs.add_cli_args(bench)

    def check(argv, capability):
        if argv[1] == "-m":
            return bench.parse_args(argv[3:])
        is_hopper = capability == 90
        facts = dict.fromkeys(("is_sm90", "is_hopper_with_cuda_12_3"), is_hopper)
        facts |= dict.fromkeys(("is_sm100", "is_sm100_or_sm110", "is_blackwell"), not is_hopper)
        facts |= {"device_sm": capability, "device_capability": divmod(capability, 10), "has_flashinfer": True}
        with override_platform(is_cuda=True, **facts):
            arguments = prepare_server_args([*argv[2:], "--device", "cuda"])
            arguments.resolve_once()
            return arguments.check_server_args()

    return check


def main():
    os.environ |= {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    os.environ |= {"SGLANG_HOST_IP": "127.0.0.1", "VLLM_LOGGING_LEVEL": "ERROR"}
    # transformers must not take the stand-ins for installed packages.
    import transformers

    transformers.utils.is_torchvision_available()
    sys.meta_path.insert(0, StandIns())
    check, cases, refused = {"vllm": vllm_checker, "sglang": sglang_checker}[sys.argv[1]](), json.load(sys.stdin), 0
    for case in cases:
        try:
            with patch.dict(os.environ, case["env"]):
                check(case["argv"], case["capability"])
        except (Exception, SystemExit):
            refused += 1
            print("REFUSED", *case["argv"], "\n", traceback.format_exc(limit=-2), flush=True)
    # No model has such a context, so a check that takes it has not read the model's config.
    with suppress(ValueError):
        check([*cases[0]["argv"], CONTEXT_OPTIONS[sys.argv[1]], str(2**24)], cases[0]["capability"])
        sys.exit("A context that cannot be served was accepted, so these checks show nothing.")
    print(f"{len(cases) - refused} of {len(cases)} commands were accepted.")
    sys.exit(bool(refused))


if __name__ == "__main__":
    main()
