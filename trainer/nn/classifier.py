"""What the training loop, evaluation and the figures ask of a model."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Data


class Classifier(nn.Module):
    """Maps a PyG `Batch`, or one `Data`, to graphs x classes of logits."""

    head: nn.Sequential

    def embed(self, batch: Data) -> Tensor:
        """Graphs x features: what the head classifies."""
        raise NotImplementedError

    def forward(self, batch: Data) -> Tensor:
        return self.head(self.embed(batch))


def graph_boundaries(batch: Data) -> Tensor:
    """`ptr`, which a lone `Data` does not have."""
    if "ptr" in batch:
        return batch.ptr
    return torch.tensor([0, batch.num_nodes], device=batch.get("x", batch.pos).device)
