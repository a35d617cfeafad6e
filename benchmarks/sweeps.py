"""A sweep of short runs, beside the same runs started one by one."""

from itertools import product

from benchmarks.measure import HIERGRAPH, cifar_store, row, run

ADJACENCIES, SEEDS = ("hierarchy", "knn"), ("0", "1", "2")


def short_runs(scratch):
    store, budget = scratch / "store", ("--epochs", 2, "--depth", 3)
    cifar_store(store, "--limit", 5000)
    run(HIERGRAPH, "train", store, "--out", scratch / "warm", "--adj", "knn", *budget)
    one_by_one = 0
    for adj, seed in product(ADJACENCIES, SEEDS):
        options = ("--out", scratch / f"{adj}-{seed}", "--adj", adj, "--seed", seed, *budget)
        one_by_one += run(HIERGRAPH, "train", store, *options).seconds
    lists = ("--vary", f"adj={','.join(ADJACENCIES)}", "--vary", f"seed={','.join(SEEDS)}")
    swept = run(HIERGRAPH, "sweep", store, "--out", scratch / "sweep", *lists, *budget).seconds
    yield row("six runs; six train commands", swept, one_by_one, "s", "<= 0.7")
