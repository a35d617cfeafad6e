"""The device, the precision, the allocator and the other ranks."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from llvmlite.binding import get_host_cpu_name

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import check_choice
from hiergraph.trainer.kernels.rows import CPU_FEATURES

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(name: str | None) -> torch.device:
    """The named device, or by default this rank's GPU if there is one."""
    if name in (None, "auto", "cuda") and torch.cuda.is_available():
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        return torch.empty(0, device="cpu" if name in (None, "auto") else name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise HiergraphError(f"--device {name} is not available ({reason}). Try cpu.") from error


def wants_bfloat16(precision: str, device: torch.device, kind: str) -> bool:
    """By default, wherever the hardware has it, except under the float32 GatedGCN kernel."""
    check_choice("precision", precision, ("auto", "float32", "bfloat16"))
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and kind == "clouds" and bool(CPU_FEATURES.get("avx512bf16"))


def keep_freed_memory() -> None:
    """Stop glibc from unmapping each large tensor, only to fault it in again on the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def describe(device: torch.device) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else get_host_cpu_name()
    return {"device": device.type, "processor": name, "threads": torch.get_num_threads()}


class Ranks:
    """The processes that train together. Outside `torchrun` there is one."""

    def __init__(self) -> None:
        joined = dist.is_available() and dist.is_initialized()
        self.rank, self.count = (dist.get_rank(), dist.get_world_size()) if joined else (0, 1)
        self.leads = self.rank == 0

    def from_leader(self, value: Any) -> Any:
        box = [value]
        if self.count > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def share_buffers(self, model: torch.nn.Module) -> None:
        """Give every rank the leader's running statistics, which are the ones that get saved."""
        if self.count > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, 0)


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    starts_group = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if starts_group:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks()
    finally:
        if starts_group:
            dist.destroy_process_group()
