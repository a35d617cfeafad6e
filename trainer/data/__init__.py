"""Stores to PyG batches."""
