"""The grounder's join and index, against loops."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from kglib.psl.atom_index import AtomTable
from kglib.psl.join import Bindings, Goal, Join
from kglib.psl.rules import Variable

TEXTS = pa.array(list("abcde"))


def random_goals(seed):
    """Atoms of up to four arguments over the variables A to D, and the rows that each lists."""
    random, goals, listed = np.random.default_rng(seed), [], []
    for arity in random.integers(1, 5, 3):
        rows = np.unique(random.integers(5, size=(arity, 5**arity)), axis=1)
        goals.append(
            Goal(tuple(map(Variable, random.choice(list("ABCD"), arity))), AtomTable(random.permutation(rows, 1)))
        )
        listed.append(set(map(tuple, rows.T.tolist())))
    return goals, listed


@pytest.mark.parametrize("seed", range(20))
def test_a_join_finds_every_binding_once_in_bounded_chunks(seed):
    goals, listed = random_goals(seed)
    variables = list({term for goal in goals for term in goal.terms})
    expected = []
    for codes in product(range(5), repeat=len(variables)):
        binding = dict(zip(variables, codes, strict=True))
        if all(tuple(binding[term] for term in goal.terms) in rows for goal, rows in zip(goals, listed, strict=True)):
            expected.append(codes)
    chunks = list(Join(TEXTS, chunk_rows=7).extend(Bindings.of({}), goals))
    found = [row for chunk in chunks for row in zip(*(chunk.columns[term].tolist() for term in variables), strict=True)]
    assert sorted(found) == expected
    assert all(0 < chunk.size <= 7 for chunk in chunks)


def test_the_estimate_of_a_join_through_hubs_is_close():
    random = np.random.default_rng(0)
    links = AtomTable(np.unique([random.integers(20_000, size=60_000), random.zipf(1.5, 60_000) % 20_000], axis=1))
    first, second, hub = map(Variable, "ABH")
    estimate = Join(TEXTS).estimate(Bindings.of({}), [Goal((first, hub), links), Goal((second, hub), links)])
    assert estimate == pytest.approx((np.bincount(links.arguments[1]) ** 2).sum(), rel=0.1)


def test_a_join_stops_at_its_allowance_and_says_so():
    everything = AtomTable(np.arange(5)[None])
    join = Join(TEXTS, max_rows=60, chunk_rows=10)
    rows = sum(chunk.size for chunk in join.extend(Bindings.of({}), [Goal((Variable(v),), everything) for v in "ABC"]))
    assert join.cut_short and 0 < rows <= 60
