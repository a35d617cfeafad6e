"""Train a stock PyG model on a hiergraph store: python examples/stock_pyg_model.py STORE"""

import sys

import torch
from torch_geometric.nn import GraphSAGE, global_mean_pool

from hiergraph.trainer import ShardLoader

training = ShardLoader(sys.argv[1], split="train", adj="hierarchy", batch_size=32, shuffle=True)
validation = ShardLoader(sys.argv[1], split="val", adj="hierarchy")
store = training.store

torch.manual_seed(0)
model = GraphSAGE(len(store.manifest["columns"]), 64, num_layers=3, out_channels=len(store.classes))
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)


def classify(batch):
    return global_mean_pool(model(batch.x, batch.edge_index), batch.batch)


for epoch in range(1, 6):
    for batch in training:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(classify(batch), batch.y).backward()
        optimizer.step()
    with torch.no_grad():
        right = sum(int((classify(batch).argmax(1) == batch.y).sum()) for batch in validation)
    print(f"epoch {epoch}: validation accuracy {right / store.splits['val']:.3f}")
