"""The device, the precision and the allocator."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from llvmlite.binding import get_host_cpu_name

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.jit import processor_has
from hiergraph.pipeline.messages import say

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device or, by default, the first of CUDA and MPS on which a kernel really runs."""
    if name not in (None, "auto"):
        if problem := _problem_with(name := _for_this_rank(str(name))):
            raise HiergraphError(f"--device {name} is not available ({problem}). Try cpu.")
        return torch.empty(0, device=name).device
    passed_over = []
    for kind in ("cuda", "mps"):
        if torch.get_device_module(kind).is_available():
            if not (problem := _problem_with(name := _for_this_rank(kind))):
                say(f"Using {name}, on which a test kernel ran.")
                return torch.empty(0, device=name).device
            passed_over.append(f"{name} cannot run a kernel ({problem})")
    say(f"Using the CPU: {'; '.join(passed_over) or f'torch {torch.__version__} finds no GPU'}.")
    return torch.device("cpu")


def _for_this_rank(name: str) -> str:
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name


def _problem_with(name: str) -> str | None:
    """`is_available()` is true even of a card that this build of torch has no kernels for."""
    try:
        ones = torch.ones(2, 2, device=name)
        return None if (ones @ ones).sum().item() == 8 else "it multiplies wrongly"
    except Exception as error:  # each backend has its own kinds
        return str(error).partition("\n")[0]


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and processor_has("avx512bf16")


def memory_of(device: torch.device) -> int | None:
    """In bytes, for a device with memory of its own."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else None


def keep_freed_memory() -> None:
    """Stop glibc from unmapping each large tensor, only to fault it in again on the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def repeatable(wanted: bool) -> Iterator[None]:
    """Have a GPU add in a fixed order."""
    before = torch.are_deterministic_algorithms_enabled()
    if wanted and not before:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        if wanted and not before:
            torch.use_deterministic_algorithms(False)


def describe(device: torch.device) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else get_host_cpu_name()
    return {"device": device.type, "processor": name, "threads": torch.get_num_threads()}
