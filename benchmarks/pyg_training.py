"""The baseline, in a process of its own: an ordinary float32 PyG loop over samples in memory."""

import json
import sys
import time

import torch
from torch_geometric.loader import DataLoader

from hiergraph.trainer import GraphDataset, Run
from hiergraph.trainer.engine.devices import choose_device, keep_freed_memory
from tests.oracles.networks import PygDGCNN, PygHGCIC

DEVICE = choose_device(None)
wait_for_device = torch.get_device_module(DEVICE).synchronize


def rate(step, batches):
    """Samples a second, leaving out the first batch."""
    batches = iter(batches)
    step(next(batches))
    wait_for_device()
    started = time.perf_counter()
    samples = sum(step(batch) for batch in batches)
    wait_for_device()
    return samples / (time.perf_counter() - started)


def main(folder, steps):
    keep_freed_memory()
    run = Run(folder)
    settings = run.settings
    is_graphs = run.data["kind"] == "graphs"
    options = {"adj": settings.adj} if is_graphs else {"points": settings.points}
    samples = list(GraphDataset(run.store(), **options)[: (steps + 1) * settings.batch_size])
    batches = DataLoader(samples, settings.batch_size, shuffle=True, drop_last=True)
    model = (PygHGCIC if is_graphs else PygDGCNN)(run.model).to(DEVICE).train()
    optimizer = torch.optim.AdamW(model.parameters())

    def train(batch):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch.to(DEVICE)), batch.y).backward()
        optimizer.step()
        return len(batch)

    training = rate(train, batches)
    with torch.no_grad():
        evaluation = rate(lambda batch: len(model.eval()(batch.to(DEVICE))), batches)
    print(json.dumps({"train": training, "val": evaluation}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
