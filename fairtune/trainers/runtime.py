"""Setting PyTorch up in the process that trains."""

import os

import torch


def prepare_device(use_gpu: bool, threads: int) -> str:
    """The device to train on, set so that a seed fixes a run's numbers."""
    torch.set_num_threads(threads)
    # Adam's moments for unused weights decay into denormal numbers, which CPUs handle slowly.
    torch.set_flush_denormal(True)
    if not use_gpu:
        return "cpu"
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    return "cuda"


def has_native_bfloat16(device: str) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, that is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def usable_gpus() -> int:
    """How many GPUs PyTorch finds."""
    return torch.cuda.device_count()
