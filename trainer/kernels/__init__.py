"""Fused CPU operations. Each replaces one step of a model that is otherwise plain PyTorch."""
