"""Shuffled epochs at batch 64, beside PyG's `DataLoader` over finished graphs in memory."""

import time

from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from benchmarks.measure import HIERGRAPH, row, run
from hiergraph.trainer import GraphDataset, ShardLoader

ADJACENCIES = ("hierarchy", "knn", "spatial")


def loader(scratch):
    for features in ("paper", "rich"):
        store, options = scratch / features, ("--features", features, "--views", 1)
        run(HIERGRAPH, "graphs", "cifar10", "--out", store, "--limit", 16_000, *options)
        for adj in ADJACENCIES:
            yield from compare(store, adj, f"{features}, {adj}")


def compare(store, adj, name):
    dataset = GraphDataset(store, adj=adj)
    finished = [Data(**graph.to_dict()) for graph in dataset]
    for graph in finished:  # PyG is not charged for the fields that only tree models use
        del graph.parent, graph.level
    loaders = {
        "ours": ShardLoader(store, adj=adj, shuffle=True),
        "plain": DataLoader(finished, 64, shuffle=True),
        "dataset": DataLoader(dataset, 64, shuffle=True),
        "list": DataLoader(list(dataset), 64, shuffle=True),
    }
    rates = dict.fromkeys(loaders, 0)
    for _ in range(4):  # in turns, so that a busy moment cannot favour one; the best pass counts
        for which, batches in loaders.items():
            started = time.perf_counter()
            graphs = sum(len(batch) for batch in batches)
            rates[which] = max(rates[which], graphs / (time.perf_counter() - started))
    yield row(f"{name}: ShardLoader", rates["ours"], rates["plain"], "graphs/s", ">= 2")
    yield row(f"{name}: GraphDataset", rates["dataset"], rates["list"], "graphs/s", ">= 0.8")
