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


def rate(step, batches, device):
    """Samples a second, leaving out the first batch."""
    batches, wait_for_device = iter(batches), torch.get_device_module(device).synchronize
    step(next(batches))
    wait_for_device()
    started = time.perf_counter()
    samples = sum(step(batch) for batch in batches)
    wait_for_device()
    return samples / (time.perf_counter() - started)


def compile_for_training(model):
    """A graph model's layers one by one, for any size: two dozen repeats unrolled take minutes."""
    if not hasattr(model, "embedding"):
        model.compile()
        return
    for layer in model.layers:
        layer.compile(dynamic=True)


def pyg_rates(run, steps, device, compiles=True):
    keep_freed_memory()
    size = run.config.batch_size
    stored = (each for batch in run.loader(run.store(), "train") for each in batch.to_data_list())
    samples = [
        Data(**{field: each[field] for field in FIELDS if field in each})
        for each in islice(stored, (steps + 1) * size)
    ]
    batches = DataLoader(samples, size, shuffle=True, drop_last=True)
    model = as_pyg(run.model).to(device)
    optimizer = torch.optim.AdamW(model.parameters())

    def train(batch):
        optimizer.zero_grad()
        logits = model.train()(batch.to(device))
        torch.nn.functional.cross_entropy(logits, batch.y).backward()
        optimizer.step()
        return len(batch)

    rates = {"eager": rate(train, batches, device)}
    with torch.no_grad():
        rates["val"] = rate(lambda batch: len(model.eval()(batch.to(device))), batches, device)
    if compiles:
        compile_for_training(model)
        rates["compiled"] = rate(train, batches, device)
    return rates


if __name__ == "__main__":
    print(json.dumps(pyg_rates(Run(sys.argv[1]), int(sys.argv[2]), choose_device(None))))
