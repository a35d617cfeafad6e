"""Region features, one family a module. Each returns a row for every node of the tree.

Labels come as uint32, which spares Numba its test for a negative index at every pixel.
"""
