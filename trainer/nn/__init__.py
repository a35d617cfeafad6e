"""The networks, as ordinary `nn.Module`s. Importing this package does not import torch."""
