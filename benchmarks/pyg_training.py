"""The baseline, in a process of its own: an ordinary float32 PyG loop over samples in memory."""

import json
import sys
import time
from itertools import islice

import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from hiergraph.trainer import Run
from hiergraph.trainer.engine.devices import choose_device, keep_freed_memory
from tests.oracles.networks import as_pyg

FIELDS = ("x", "pos", "edge_index", "edge_attr", "edge_type", "y")


class PygLoop:
    """A run's network and `steps` of its batches. Its methods give samples a second."""

    def __init__(self, run, steps, device, compiled=False):
        keep_freed_memory()
        size, loader = run.config.batch_size, run.loader(run.store(), "train")
        stored = (each for batch in loader for each in batch.to_data_list())
        samples = [
            Data(**{field: each[field] for field in FIELDS if field in each})
            for each in islice(stored, (steps + 1) * size)
        ]
        self.batches = DataLoader(samples, size, shuffle=True, drop_last=True)
        self.model, self.device = as_pyg(run.model).to(device), device
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        if compiled and hasattr(self.model, "embedding"):
            for layer in self.model.layers:  # two dozen repeats unrolled take minutes
                layer.compile(dynamic=True)
        elif compiled:
            self.model.compile()

    def training_rate(self):
        self.model.train()
        return self._rate(self._learn)

    @torch.no_grad()
    def evaluation_rate(self):
        return self._rate(self.model.eval())

    def _learn(self, batch):
        self.optimizer.zero_grad()
        torch.nn.functional.cross_entropy(self.model(batch), batch.y).backward()
        self.optimizer.step()

    def _rate(self, step):
        """The first batch is left out."""
        batches = (batch.to(self.device) for batch in self.batches)
        wait_for_device = torch.get_device_module(self.device).synchronize
        step(next(batches))
        wait_for_device()
        started = time.perf_counter()
        for batch in batches:
            step(batch)
        wait_for_device()
        return (len(self.batches) - 1) * self.batches.batch_size / (time.perf_counter() - started)


if __name__ == "__main__":
    work = Run(sys.argv[1]), int(sys.argv[2]), choose_device(None)
    eager = PygLoop(*work)
    rates = {"eager": eager.training_rate(), "val": eager.evaluation_rate()}
    print(json.dumps(rates | {"compiled": PygLoop(*work, compiled=True).training_rate()}))
