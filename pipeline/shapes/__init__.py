"""Meshes and point clouds to fixed pools of points."""
