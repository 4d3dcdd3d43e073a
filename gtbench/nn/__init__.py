"""Backbones and building blocks for methods. Part of the public API."""

from gtbench.graph.adjacency import Adjacency, key_pairs, pair_keys
from gtbench.graph.features import Features
from gtbench.graph.pattern import Pattern
from gtbench.graph.sampling import are_edges, count_non_edges, reassign, sample_non_edges
from gtbench.graph.sparse import SparseMatrix, at_columns, at_rows, row_sums, sddmm, spmm
from gtbench.nn.adam import Adam
from gtbench.nn.backbone import Backbone, BackboneName
from gtbench.nn.dropout import Dropout
from gtbench.nn.functional import incidence, log_softmax
from gtbench.nn.layers import DenseLayer, GATLayer, GCNLayer, GINLayer, Layer, SAGELayer
from gtbench.nn.subspace import orthonormal_rows
from gtbench.nn.views import EdgeViews

__all__ = [
    "Adam",
    "Adjacency",
    "Backbone",
    "BackboneName",
    "DenseLayer",
    "Dropout",
    "EdgeViews",
    "Features",
    "GATLayer",
    "GCNLayer",
    "GINLayer",
    "Layer",
    "Pattern",
    "SAGELayer",
    "SparseMatrix",
    "are_edges",
    "at_columns",
    "at_rows",
    "count_non_edges",
    "incidence",
    "key_pairs",
    "log_softmax",
    "orthonormal_rows",
    "pair_keys",
    "reassign",
    "row_sums",
    "sample_non_edges",
    "sddmm",
    "spmm",
]
