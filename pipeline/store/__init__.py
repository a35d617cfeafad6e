"""The store: its layout, parts, digests, locks and addresses."""
