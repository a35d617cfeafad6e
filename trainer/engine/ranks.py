"""The processes that train together. Outside `torchrun` there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist

from hiergraph.trainer.data.sampler import rank_and_world_size


class Ranks:
    def __init__(self) -> None:
        self.rank, self.count = rank_and_world_size()
        self.leads = self.rank == 0

    def from_leader(self, value: Any) -> Any:
        box = [value]
        if self.count > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def join(self, mine: list[Any]) -> list[Any]:
        """Every rank's items, in the ranks' order."""
        lists = [mine] * self.count
        if self.count > 1:
            dist.all_gather_object(lists, mine)
        return [item for items in lists for item in items]

    def all(self, condition: torch.Tensor) -> bool:
        return all(self.join([bool(condition)]))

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
