"""The job that builds a store: plan the parts, encode each, then write the manifest."""
