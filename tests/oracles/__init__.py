"""Plain library versions of the kernels. The tests check against them; the benchmarks time them."""
