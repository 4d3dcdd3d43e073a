"""Graphs, their perturbations, and the sparse products that act on them."""
