from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from kglib.hiri.corridors import LEAST_LONG_ANCHORS
from kglib.hiri.discovery import EDGE_SCHEMA, STEPS, corridor_edges, discovered_paths
from kglib.hiri.settings import PathSettings
from kglib.hiri.trie import END
from kglib.io.locations import locate
from kglib.spark.table import spark_schema
from tests.graphs import index_of, matrices_of, random_triples

UNCAPPED = {"group_cap": 1000, "entity_cap": 1000, "candidates": 20_000}


def brute_force(matrices, longest, forward_only):
    """For each relation and path type, the facts whose ends it joins without visiting an entity twice."""
    support = Counter()
    for edge_type in range(0, len(matrices), 2):
        for head, tail in zip(*np.nonzero(matrices[edge_type]), strict=True):
            types, open_paths = set(), [((head,), ())]
            while open_paths:
                stops, steps = open_paths.pop()
                for step, entity in zip(*np.nonzero(matrices[:, stops[-1]]), strict=True):
                    if entity in stops or (forward_only and step % 2):
                        continue
                    if entity == tail:
                        types.add((*steps, step))
                    elif len(steps) + 1 < longest:
                        open_paths.append(((*stops, entity), (*steps, step)))
            support.update((edge_type, steps) for steps in types - {(edge_type,)})
    return dict(support)


@pytest.mark.parametrize(
    ("triples", "longest", "forward_only"),
    [
        (random_triples(0), 3, False),
        (random_triples(1), 3, True),
        (random_triples(2, 330, 2, 3 * LEAST_LONG_ANCHORS), 4, False),
    ],
)
def test_motifs_find_what_brute_force_finds(spark, tmp_path, triples, longest, forward_only):
    index = index_of(triples, tmp_path)
    settings = PathSettings(max_length=longest, forward_only=forward_only, **UNCAPPED)
    edges = corridor_edges(index, dict.fromkeys(range(len(index.relations)), 10**9), settings, 0)
    corridors = spark.createDataFrame(pa.Table.from_batches(edges).to_pandas(), spark_schema(EDGE_SCHEMA))
    paths = discovered_paths(corridors, settings, 2, locate(tmp_path / "corridors")).collect()
    found = {(row.edge_type, tuple(row[step] for step in STEPS if row[step] != END)): row.support for row in paths}
    assert found == brute_force(matrices_of(index, triples), longest, forward_only)


@pytest.mark.parametrize(("relations", "longest"), [(2, 3), (200, 2)])
def test_a_length_whose_types_never_recur_is_left_out(tmp_path, relations, longest):
    index, settings = index_of(random_triples(0, 40, relations, 20_000), tmp_path), PathSettings(max_length=3)
    rows = pa.Table.from_batches(corridor_edges(index, {0: 10**6}, settings, 0))
    assert rows["length"].to_numpy().max() == longest


@pytest.mark.parametrize(("work", "longest"), [(10**8, 3), (10**5, 2)])
def test_a_length_is_left_out_where_even_a_few_anchors_cost_too_much(tmp_path, work, longest):
    index = index_of(random_triples(0, 40, 5, 3000), tmp_path)
    settings = PathSettings(max_length=3, work=work, work_per_fact=1)
    assert pa.Table.from_batches(corridor_edges(index, {0: 10}, settings, 0))["length"].to_numpy().max() == longest
