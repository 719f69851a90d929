"""An edge type is a relation in one direction. Every fact is two edges: forward from its head, backward from its tail.

Each function takes a number or an array, in Python or in a kernel.
"""

from typing import Any

from kglib.jit import inline_kernel

ANY = -1  # stands for every edge type


@inline_kernel
def forward(relation: Any) -> Any:
    """The edge type from a relation's heads to its tails."""
    return 2 * relation


@inline_kernel
def backward(relation: Any) -> Any:
    """The edge type from a relation's tails to its heads."""
    return 2 * relation + 1


@inline_kernel
def inverse(edge_type: Any) -> Any:
    """The same relation in the other direction."""
    return edge_type ^ 1


@inline_kernel
def relation_of(edge_type: Any) -> Any:
    """The relation, without its direction."""
    return edge_type >> 1


@inline_kernel
def is_backward(edge_type: Any) -> Any:
    """Whether the edges lead from tails to heads."""
    return (edge_type & 1) == 1
