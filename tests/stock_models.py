"""Models as users write them, with none of our conventions."""

import torch
from torch import nn
from torch_geometric.nn import SAGEConv, global_mean_pool

from hiergraph.trainer import register_model


@register_model("untidy")
class Untidy(nn.Module):
    """Its head comes first. It has lazy, unused, frozen and shared weights, and a batch norm."""

    def __init__(self, classes, width=16, eps=1e-5):
        super().__init__()
        self.classifier = nn.Linear(width, classes)
        self.first, self.spare_lazy = SAGEConv(-1, width), SAGEConv(-1, width)
        self.spare, self.frozen = nn.Linear(width, width), nn.Linear(width, width)
        self.frozen.requires_grad_(False)
        self.twice = self.again = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width, eps, momentum=0.5)

    def forward(self, batch):
        h = self.norm(self.first(batch.x, batch.edge_index)).relu()
        h = h + self.again(self.twice(self.frozen(h)))
        return self.classifier(global_mean_pool(h, batch.batch))


@register_model("unpooled")
class Unpooled(nn.Linear):
    def __init__(self, features, classes):
        super().__init__(features, classes)

    def forward(self, batch):
        return super().forward(batch.x)


@register_model("tempered")
class Tempered(nn.Module):
    """Its `forward` is more than its head on its `embed`."""

    def __init__(self, features, classes, fails=False):
        super().__init__()
        self.head, self.fails = nn.Linear(features, classes), fails

    def embed(self, batch):
        return global_mean_pool(batch.x, batch.batch, batch.num_graphs)

    def forward(self, batch):
        if self.fails:
            raise RuntimeError("a fault of its own")
        return torch.flip(self.head(self.embed(batch)), [1])
