"""Shares the budget of gap queries among a graph's relations."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags, Ints
from kglib.errors import SettingsError, did_you_mean
from kglib.graph.sampling import allot, rounded
from kglib.ranking.settings import PredictSettings

EXTRA_ENTITIES = 50  # a relation is asked of at most twice the entities that have it, and this many more
ROUNDS = 8  # of handing on what the full relations could not take


def gap_budgets(relations: pa.Table, settings: PredictSettings) -> Ints:
    """The queries of each row of `StoredGraph.relations`: by the root of its size, up to its plausible entities.

    With no budget, a guess at those entities.
    """
    names, sizes = relations["name"].to_pylist(), relations["facts"].to_numpy()
    matching_relations(names, (*settings.include, *settings.exclude))
    members = np.maximum(relations["heads"].to_numpy(), relations["tails"].to_numpy())
    room = np.where(chosen_relations(names, settings), 2 * members + EXTRA_ENTITIES, 0)
    if settings.budget is None:
        return room
    shares = np.zeros(len(names))
    for _ in range(ROUNDS):
        open_sizes = np.where(shares < room, sizes, 0)
        shares = np.minimum(room, shares + allot(open_sizes, settings.budget - shares.sum(), 0.5))
    return rounded(shares)


def chosen_relations(names: Sequence[str], settings: PredictSettings) -> Flags:
    """Those that `predict.include` names and `predict.exclude` does not."""
    included = settings.include or ["*"]
    return np.array([_matches(name, included) and not _matches(name, settings.exclude) for name in names], np.bool_)


def matching_relations(names: Sequence[str], patterns: Sequence[str]) -> Flags:
    """Those that some pattern names. A pattern that names none is an error."""
    for pattern in patterns:
        if not any(_matches(name, [pattern]) for name in names):
            raise SettingsError(f"No relation matches {pattern!r}.{did_you_mean(pattern, names)}")
    return np.array([_matches(name, patterns) for name in names], np.bool_)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """Only `*` is special."""
    return any(fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns)
