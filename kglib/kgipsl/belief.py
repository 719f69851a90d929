"""How much the path model's score says for an asserted fact, where no error detector has judged it.

A wrong assertion is taken to be a right one with one end swapped for an entity that the relation has at that end.
"""

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, degrees_of, edge_positions
from kglib.graph.edge_types import backward, forward, inverse
from kglib.graph.sampling import sample_edges
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.weights import weights_of
from kglib.ranking.rankers import ranker_of
from kglib.ranking.scoring import Scorer

USUAL_COEFFICIENTS = [3.5, 0.5, 0, 0, 0, 0, 0]
STRENGTH_RANGE = (-16.0, 1.0)


def corrupt(graph: Graph, edge_type: int, heads: Ints, tails: Ints, random: np.random.Generator) -> Facts:
    """Wrong facts of the right type, about one for each given fact, and none of them stored.

    Half of the new ends are drawn as often as they occur, since mistakes favour the popular, and half evenly.
    """
    ends, size = np.array([heads, tails]), len(heads)
    swapped, by_frequency = random.integers(2, size=(2, size))
    if len(graph.members(edge_type)):
        for side, leaving in enumerate((edge_type, inverse(edge_type))):
            frequent = random.choice(sample_edges(graph, leaving, 10 * size + 1, random)[0], size)
            drawn = np.where(by_frequency, frequent, random.choice(graph.members(leaving), size))
            ends[side] = np.where(swapped == side, drawn, ends[side])
    absent = (edge_positions(graph, ends[0], edge_type, ends[1]) < 0) & (ends[0] != ends[1])
    given = np.isin(ends[0] << 32 | ends[1], heads << 32 | tails)
    return Facts.of(ends[0], edge_type, ends[1]).take(absent & ~given).distinct()[0]


def other_facts(graph: Graph, facts: Facts) -> Ints:
    """int64 [2, facts]: the other facts of the relation at the head, and at the tail."""
    stored = edge_positions(graph, facts.heads, forward(facts.relations), facts.tails) >= 0
    at_head = degrees_of(graph, facts.heads, forward(facts.relations))
    return np.array([at_head, degrees_of(graph, facts.tails, backward(facts.relations))]) - stored


def log_ratios_by_score(scorer: Scorer, verdicts: pa.Table, coefficients: list[float] | None) -> Floats:
    """The log likelihood ratio of a right fact to a wrong one, for rows of `answers.VERDICT_SCHEMA`.

    It is linear in the path model's strength, and in the sizes that say how easily a mistake would hit the same fact.
    Models of format 1 store the coefficients that they fitted.
    """
    graph, facts = scorer.index.graph, Facts.in_rows(verdicts)
    members = np.diff(graph.member_start)
    strengths = ranker_of(scorer.settings).strengths(verdicts["score"].to_numpy())
    ends = members[forward(facts.relations)], members[backward(facts.relations)]
    sizes = np.log1p([*other_facts(graph, facts), *ends, weights_of(scorer.index).sizes[facts.relations]])
    features = np.column_stack([np.ones(facts.size), np.clip(strengths, *STRENGTH_RANGE), *sizes])
    return features @ np.array(coefficients or USUAL_COEFFICIENTS)
