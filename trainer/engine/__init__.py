"""Training: the config, the loop, optimisers, tasks and devices."""
