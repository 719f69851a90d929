"""What kind of relation each is: its category, its shape, and the twin that repeats it."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats
from kglib.graph.adjacency import Graph, edge_positions, linking_groups
from kglib.graph.edge_types import backward, forward, inverse, is_backward
from kglib.graph.sampling import all_edges, sample_edges

MANY = 1.5  # HiRi's δ
CATEGORIES = ("1:1", "1:M", "M:1", "M:M")
SHAPE_NAMES = ("log_facts", "log_answers", "log_askers", "top_answer_share", "single_answer_share")
LEAST_TWIN_SHARE = 0.97
MOST_TOGETHER = 0.9  # training must still meet facts whose mirror is stored
MORE_TAILS = 1.1  # a relation whose ends are about as many is asked forward
TWIN_SAMPLE = 100  # only proposes a twin; its share is then counted on all facts
TWIN_LEAST_FACTS = 10


class Twin(NamedTuple):
    """The edge type under which nearly all of another's facts are stored a second time, the other way round."""

    edge_type: int = -1
    share: float = 0.0  # of the larger one's facts

    @property
    def together_share(self) -> float:
        """The share of missing facts that lack their mirror too. It rises evenly from 0, so no model meets a cliff.

        Where every stored fact has its mirror, facts evidently go missing in pairs.
        """
        return MOST_TOGETHER * max(0.0, (self.share - LEAST_TWIN_SHARE) / (1 - LEAST_TWIN_SHARE))


def category(facts: int, heads: int, tails: int) -> str:
    """HiRi's Eq. 1 and 2: a side is M where it averages δ or more entities for each one on the other side."""
    return f"{'M' if facts >= MANY * max(tails, 1) else 1}:{'M' if facts >= MANY * max(heads, 1) else 1}"


def asking_edge_type(graph: Graph, relation: int) -> int:
    """The direction with fewer answers to a query. Asking one way only finds each gap once."""
    more_tails = len(graph.members(backward(relation))) > MORE_TAILS * len(graph.members(forward(relation)))
    return backward(relation) if more_tails else forward(relation)


def shape_of(graph: Graph, edge_type: int) -> Floats:
    """float32, by `SHAPE_NAMES`: the size of an edge type, its mean degrees, and how its answers are spread."""
    askers, answers = graph.degrees(edge_type), graph.degrees(inverse(edge_type))
    facts = max(int(askers.sum()), 1)
    sizes = np.log([facts, facts / max(len(askers), 1), facts / max(len(answers), 1)])
    return np.array([*sizes, answers.max(initial=0) / facts, (answers == 1).sum() / facts], np.float32)


def find_twin(graph: Graph, edge_type: int, random: np.random.Generator) -> Twin:
    """The twin of a forward edge type. That of a symmetric relation is its own inverse."""
    facts, best = int(graph.edge_counts[edge_type]), Twin()
    if facts < TWIN_LEAST_FACTS:
        return best
    entities, answers = sample_edges(graph, edge_type, TWIN_SAMPLE, random)
    links = np.bincount(graph.group_edge_type[linking_groups(graph, entities, answers)[:, 0]])
    for other in np.flatnonzero(links >= 0.8 * len(entities)).tolist():
        if is_backward(other):
            blocks = all_edges(graph, edge_type)
            mirrored = sum(int((edge_positions(graph, heads, other, tails) >= 0).sum()) for heads, tails in blocks)
            share = mirrored / max(facts, int(graph.edge_counts[other]))
            if share > max(best.share, LEAST_TWIN_SHARE):
                best = Twin(other, share)
    return best
