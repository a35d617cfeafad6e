"""The figures of `hiergraph show`."""
