"""The networks, as ordinary `nn.Module`s."""
