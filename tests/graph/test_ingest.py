from collections import Counter

import pandas as pd
import pytest

from kglib.io.locations import locate
from kglib.settings import Settings
from kglib.workflows import ingest
from tests.graphs import random_triples


@pytest.mark.parametrize("large", [False, True])
def test_the_stored_ids_spell_the_distinct_facts(spark, tmp_path, monkeypatch, large):
    if large:
        monkeypatch.setattr(ingest, "PARTITION_FACTS", 50)
    triples = [*random_triples(0, 60, 4, 200), ("Zoë", "a 'b'", "007"), ("😀", 'r"', "nan")]
    triples += triples[:9]
    inputs = ingest.Inputs(pd.DataFrame(triples, columns=["head", "relation", "tail"]))
    graph = ingest.ingest(spark, inputs, Settings(), locate(tmp_path / "graph"), locate(tmp_path / "scratch"))
    facts, entities, relations = (
        pd.read_parquet(tmp_path / "graph" / name) for name in ("facts", "entities", "relations")
    )
    assert entities["key"].is_monotonic_increasing
    spelt = zip(
        entities["name"][facts["head"]],
        relations["name"][facts["relation"]],
        entities["name"][facts["tail"]],
        strict=True,
    )
    assert sorted(zip(spelt, facts["mentions"], strict=True)) == sorted(Counter(triples).items())
    assert graph.summary["facts"] == len(set(triples))
