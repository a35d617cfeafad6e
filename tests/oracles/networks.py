"""HGCIC and DGCNN as they are ordinarily written with PyG, made from copies of our weights."""

import copy

import torch
from torch import nn
from torch_geometric.nn import EdgeConv, MessagePassing, global_max_pool, global_mean_pool
from torch_geometric.utils import scatter


class PygGatedGCN(MessagePassing):
    def __init__(self, ours):
        super().__init__(aggr="add")
        for name, module in ours.named_children():
            self.add_module(name, copy.deepcopy(module))

    def forward(self, h, e, edge_index):
        score = self.edge_updater(edge_index, t=self.target(h), s=self.source(h), e=e)
        gate = score.sigmoid()
        total = scatter(gate, edge_index[1], dim_size=len(h))
        mean = self.propagate(edge_index, v=self.sent(h), gate=gate) / (total + 1e-6)
        return h + self.vertex_norm(self.own(h) + mean).relu(), e + self.edge_norm(score).relu()

    def edge_update(self, t_i, s_j, e):
        return self.gate_norm(t_i + s_j + self.edge(e)).relu()

    def message(self, v_j, gate):
        return gate * v_j

    def add_module(self, name, module):
        super().add_module("sent" if name == "message" else name, module)


class PygHGCIC(nn.Module):
    """Like the authors' release, it takes its depth from the batch's largest graph."""

    def __init__(self, ours):
        super().__init__()
        self.embedding = copy.deepcopy(ours.embedding)
        self.first, self.shared = PygGatedGCN(ours.first), PygGatedGCN(ours.shared)
        self.head = copy.deepcopy(ours.head)

    def forward(self, batch):
        h, e = self.embedding(batch)
        for layer in [self.first] + [self.shared] * (int(batch.ptr.diff().max()) // 2):
            h, e = layer(h, e, batch.edge_index)
        return self.head(max_and_mean(h, batch))


def max_and_mean(h, batch):
    return torch.cat([global_max_pool(h, batch.batch), global_mean_pool(h, batch.batch)], dim=1)


def pyg_edge_conv(ours):
    layer = EdgeConv(nn.Identity())  # its constructor would reset the weights
    layer.nn = copy.deepcopy(nn.Sequential(ours.linear, ours.norm, nn.LeakyReLU(0.2)))
    return layer


def as_edge_index(neighbours):
    centres = torch.arange(neighbours.numel(), device=neighbours.device) // neighbours.shape[1]
    return torch.stack([neighbours.flatten(), centres])


@torch.no_grad()
def dense_knn(x, clouds, k):
    x = x.view(clouds, -1, x.shape[1])
    nearest = torch.cdist(x, x).topk(k, largest=False).indices
    return (nearest + x.shape[1] * torch.arange(clouds, device=x.device)[:, None, None]).flatten(
        0, 1
    )


class PygDGCNN(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.k = ours.k
        self.layers = nn.ModuleList(pyg_edge_conv(layer) for layer in ours.layers)
        self.joint = copy.deepcopy(nn.Sequential(ours.joint, ours.joint_norm, nn.LeakyReLU(0.2)))
        self.head = copy.deepcopy(ours.head)

    def forward(self, batch):
        x, outputs = batch.pos, []
        for layer in self.layers:
            x = layer(x, as_edge_index(dense_knn(x, batch.num_graphs, self.k)))
            outputs.append(x)
        return self.head(max_and_mean(self.joint(torch.cat(outputs, dim=1)), batch))
