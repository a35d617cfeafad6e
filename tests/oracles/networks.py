"""Our five models as they are ordinarily written with PyG, for any device.

`as_pyg(model)` holds copies of the model's weights, in the same order.
"""

from copy import deepcopy

import torch
from torch import nn
from torch.nn.functional import one_hot, scaled_dot_product_attention
from torch_geometric.nn import EdgeConv, MessagePassing, global_max_pool, global_mean_pool
from torch_geometric.utils import scatter, to_dense_batch


def max_and_mean(h, batch):
    return torch.cat([global_max_pool(h, batch.batch), global_mean_pool(h, batch.batch)], dim=1)


class PygEmbedding(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.vertex, self.edge = deepcopy(ours.vertex), deepcopy(ours.edge)
        self.cues, self.relations = ours.edge_cues.tolist(), ours.relations

    def forward(self, batch):
        (source, target), cues = batch.edge_index, batch.x[:, self.cues]
        edge = [batch.edge_attr / batch.x.shape[1] ** 0.5]
        if self.relations == 1:
            edge.append((target - source).sign()[:, None])
        elif self.relations == 3:
            edge.append(2 * one_hot(batch.get("edge_type", (target < source).long()), 3))
        return self.vertex(batch.x), self.edge(torch.cat([*edge, cues[target] - cues[source]], 1))


class PygGatedGCN(MessagePassing):
    def __init__(self, ours):
        super().__init__(aggr="add")
        self.floor = ours.gate_floor
        for name, module in ours.named_children():
            self.add_module("sent" if name == "message" else name, deepcopy(module))

    def forward(self, h, e, edge_index):
        score = self.edge_updater(edge_index, t=self.target(h), s=self.source(h), e=e)
        gate = score.sigmoid()
        total = scatter(gate, edge_index[1], dim_size=h.size(0))
        mean = self.propagate(edge_index, v=self.sent(h), gate=gate) / (total + 1e-6)
        if hasattr(self, "edge_norm"):
            e = e + self.edge_norm(score).relu()
        return h + self.vertex_norm(self.own(h) + mean).relu(), e

    def edge_update(self, t_i, s_j, e):
        return self.gate_norm(t_i + s_j + self.edge(e)).clamp(min=self.floor)

    def message(self, v_j, gate):
        return gate * v_j


class PygHGCIC(nn.Module):
    """Like the authors' release, it takes its depth from the batch's largest graph."""

    def __init__(self, ours):
        super().__init__()
        self.depth, self.embedding = ours.depth, PygEmbedding(ours.embedding)
        self.layers = nn.ModuleList([PygGatedGCN(ours.first), PygGatedGCN(ours.shared)])
        self.head = deepcopy(ours.head)

    def forward(self, batch):
        first, shared = self.layers
        h, e = first(*self.embedding(batch), batch.edge_index)
        for _ in range(int((batch.ptr.diff().max() // 2).clamp(0, self.depth))):
            h, e = shared(h, e, batch.edge_index)
        return self.head(max_and_mean(h, batch))


class PygG4GCN(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.embedding = PygEmbedding(ours.embedding)
        self.layers = nn.ModuleList(map(PygGatedGCN, ours.layers))
        self.head = deepcopy(ours.head)

    def forward(self, batch):
        h, e = self.embedding(batch)
        for layer in self.layers:
            h, e = layer(h, e, batch.edge_index)
        return self.head(global_mean_pool(h, batch.batch))


class PygBlock(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.gated = PygGatedGCN(ours.gated)
        self.attention = ours.attention and deepcopy(nn.ModuleList(ours.attention.children()))
        self.feed_forward = deepcopy(ours.feed_forward)

    def forward(self, h, e, edge_index, graphs):
        h, e = self.gated(h, e, edge_index)
        if self.attention is not None:
            norm, into, out = self.attention
            dense, real = to_dense_batch(into(norm(h)), graphs)
            query, key, value = dense.view(*real.shape, 3, 4, -1).permute(2, 0, 3, 1, 4)
            attended = scaled_dot_product_attention(query, key, value, real[:, None, None])
            h = h + out(attended.transpose(1, 2).flatten(2)[real])
        return h + self.feed_forward(h), e


class PygHGCICPlus(nn.Module):
    """Attention spans the whole graph, as ours does for graphs of up to `keys` vertices."""

    def __init__(self, ours):
        super().__init__()
        self.embedding = PygEmbedding(ours.embedding)
        self.layers = nn.ModuleList(map(PygBlock, ours.blocks))
        self.norm, self.head = deepcopy(ours.norm), deepcopy(ours.head)

    def forward(self, batch):
        h, e = self.embedding(batch)
        for block in self.layers:
            h, e = block(h, e, batch.edge_index, batch.batch)
        return self.head(max_and_mean(self.norm(h), batch))


def with_torchs_norms(*modules):
    """Copies in a `Sequential`, with torch's own batch norm in place of ours."""
    copies = deepcopy(nn.Sequential(*modules))
    for at, module in enumerate(copies):
        if isinstance(module, nn.BatchNorm1d):
            copies[at] = nn.BatchNorm1d(module.num_features, module.eps, None).to(module.weight)
            copies[at].train(module.training).load_state_dict(module.state_dict())
    return copies


def pyg_edge_conv(ours):
    layer = EdgeConv(nn.Identity())  # its constructor would reset the weights
    layer.nn = with_torchs_norms(ours.linear, ours.norm, nn.LeakyReLU(0.2))
    return layer


def as_edge_index(neighbours):
    centres = torch.arange(neighbours.numel(), device=neighbours.device) // neighbours.shape[1]
    return torch.stack([neighbours.flatten(), centres])


def dense_knn(x, clouds, k):
    x = x.detach().view(clouds, -1, x.shape[1])
    starts = x.shape[1] * torch.arange(clouds, device=x.device)
    return (torch.cdist(x, x).topk(k, largest=False).indices + starts[:, None, None]).flatten(0, 1)


class PygDGCNN(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.k = ours.k
        self.layers = nn.ModuleList(map(pyg_edge_conv, ours.layers))
        self.joint = with_torchs_norms(ours.joint, ours.joint_norm, nn.LeakyReLU(0.2))
        self.head = with_torchs_norms(*ours.head)

    def forward(self, batch):
        x, outputs = batch.pos if batch.x is None else batch.x, []
        for layer in self.layers:
            space = x if outputs else batch.pos
            x = layer(x, as_edge_index(dense_knn(space, batch.num_graphs, self.k)))
            outputs.append(x)
        return self.head(max_and_mean(self.joint(torch.cat(outputs, dim=1)), batch))


class PygPointNet(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.points = with_torchs_norms(*ours.points, ours.last, ours.last_norm, nn.ReLU())
        self.head = deepcopy(ours.head)

    def forward(self, batch):
        x = self.points(batch.pos if batch.x is None else batch.x)
        return self.head(global_max_pool(x, batch.batch))


def as_pyg(ours):
    networks = (PygHGCIC, PygG4GCN, PygHGCICPlus, PygDGCNN, PygPointNet)
    by_name = {network.__name__.removeprefix("Pyg"): network for network in networks}
    return by_name[type(ours).__name__](ours).train(ours.training)
