"""What the detector learns from: a sample of a relation's stored facts, and as many planted errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kglib.arrays import ALL, Flags, Floats, Ints
from kglib.graph.sampling import allot, rounded, sample_edges
from kglib.ranking.errors.features import as_matrix, features_of, judge_unlinked
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.planting import Planter
from kglib.ranking.errors.survey import survey_of
from kglib.ranking.scoring import Scorer

STORED = "stored"
FACTS_PER_EXAMPLE = 5  # in a small graph
LEAST_EXAMPLES = 300
SIZE_POWER = 0.75  # small relations get more than their share


class Examples(NamedTuple):
    """Rows of features. The stored ones are true, but for the few errors that the graph has."""

    features: Floats  # float32 [examples, len(FEATURE_NAMES)]
    kinds: np.ndarray  # of `planting.KINDS`, or `STORED`
    wrong_heads: Flags
    statistics: dict[str, dict[str, float]]  # by the relation's name


def example_counts(sizes: Ints, most: int) -> list[int]:
    """How many stored facts to take of each relation."""
    wanted = min(most, max(sizes.sum() / FACTS_PER_EXAMPLE, LEAST_EXAMPLES))
    return np.minimum(rounded(allot(sizes, wanted, SIZE_POWER)), sizes).tolist()


def relation_examples(scorer: Scorer, relation: int, count: int, taken: slice = ALL) -> Examples:
    """A slice of `count` stored facts, and up to as many errors. They depend on the seed and the graph alone."""
    index, seed = scorer.index, scorer.settings.seed
    survey = survey_of(index, relation, seed)
    random = index.random(seed, survey.edge_types[0], "errors")
    stored = Cases.stored(
        *(ends[taken].copy() for ends in sample_edges(index.graph, survey.edge_types[0], count, random))
    )
    count = len(stored.heads)
    # Each slice plants errors of its own.
    own_random = random.spawn(taken.start)[-1] if taken.start else random
    planted = Planter(index, survey, own_random).plant(count)
    cases = Cases._make(np.concatenate(columns) for columns in zip(stored, planted.cases, strict=True))
    features = features_of(scorer, survey, survey.statistics, cases, judge_unlinked(scorer, survey, cases))
    return Examples(
        as_matrix(features),
        np.array([STORED] * count + planted.kinds),
        np.append(np.zeros(count, np.bool_), planted.wrong_heads),
        {index.relations.names[relation]: survey.statistics},
    )


def join_examples(parts: Sequence[Examples]) -> Examples:
    """Those of several relations."""
    return Examples(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.kinds for part in parts]),
        np.concatenate([part.wrong_heads for part in parts]),
        {name: statistics for part in parts for name, statistics in part.statistics.items()},
    )
