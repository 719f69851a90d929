"""Readers, ids, splits, relation statistics and the adjacency index."""

PARTS = ("head", "relation", "tail")  # of a fact, and the columns of every table of facts
