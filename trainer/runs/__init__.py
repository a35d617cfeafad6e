"""Run folders, and what is done with a trained model."""
