"""Reads a model of format 1, which recorded neither its features nor its relations' shapes, as one of today's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.graph.edge_types import relation_of
from kglib.graph.index import Index
from kglib.graph.statistics import asking_edge_type, shape_of
from kglib.hiri.trie import pad
from kglib.ranking.forest import Forest, forest_of
from kglib.ranking.model import FORMAT
from kglib.ranking.rankers import ranker_of
from kglib.ranking.relations import RelationModel, RelationModels
from kglib.ranking.settings import ModelSettings

# Its features in their order, under today's names.
PROFILE = "degree has_none fit_best fit_mean fit_worst expected_missing all_degree"
SHORTLIST_FEATURES = f"""{PROFILE} asker_rule_best asker_rule_second asker_rule_squares answer_rule_best
answer_rule_second answer_rule_squares asker_rule_among_answered neighbour_vote local""".split()
COMPARED = """local_lift_8 near_2_lift_4 near_3_lift_4 answer_rule_best score path_score hiri_global confidence_best
confidence_any near_2 near_3 degree asker_rule_best asker_rule_squares answer_rule_squares neighbour_vote local
expected_missing all_degree"""
FEATURES = f"""self near_1 near_2 near_3 near_4 path_score hiri_global confidence_best confidence_second confidence_any
confidence_flow confidence_1 confidence_2 confidence_long paths_2 paths_long weight_best weight_worst
{" ".join(SHORTLIST_FEATURES)} local_lift_8 local_lift_4 asker_rule_best_lift_2 neighbour_vote_lift_4 near_2_lift_4
near_3_lift_4 near_4_lift_4 score log_share better same_side_degree edge_types degree_ratio
{" ".join(f"{name}_behind" for name in COMPARED.split())} second_behind asker_back
{" ".join(f"asker_{name}" for name in PROFILE.split())} log_facts log_answers log_askers top_answer_share best_rule
single_answer_share hidden""".split()
KNOTS = np.array([-40.0, -14, -10, -7, -5.5, -4.25, -3, -2, -1, 0, 3])

# It never met a twin's link in training, and ranked it first by a rule of its own. These weights do the same.
TWIN_WEIGHT = 60.0
TWIN_CONFIDENCE = 0.95


def _forest(parts: list[Any]) -> Forest:
    feature, threshold, value = map(np.array, parts)
    return Forest(feature, threshold, value, np.zeros_like(value))


def upgrade_shared(stored: dict[str, Any], settings: ModelSettings) -> dict[str, Any]:
    """Today's `shared.json`."""
    signals = ranker_of(settings).signals(settings)
    names = {"profiles", "paths", "local", "constant_rules"} & {signal.name for signal in signals}
    sure_link = {"split_feature": 0, "threshold": TWIN_CONFIDENCE, "left_child": {"leaf_value": 0}}
    return {
        "format": FORMAT,
        "manifest": {
            "signals": [signal.name for signal in signals if signal.name in names],
            "features": [],
            "shortlist_features": SHORTLIST_FEATURES,
        },
        "vocabulary": stored["vocabulary"],
        "alpha": stored["alpha"],
        "rate_prior": 0.0,
        "log_held_share": 0.0,
        "calibration": {
            "knots": (KNOTS - stored["shifts"][0]).tolist(),
            "log_ratios": stored["log_odds"],
            "estimated_share": stored["missing_share"],
        },
        **{name: _forest(stored[name]).to_json(FEATURES) for name in ("ranker", "rate")},
        "corrections": forest_of([sure_link | {"right_child": {"leaf_value": 6}}]).to_json(["confidence_1"]),
    }


class UpgradedRelationModels(RelationModels):
    """Takes what format 1 did not store from the graph at hand, as format 1 did."""

    def __init__(self, table: pa.Table, vocabulary: Sequence[str], index: Index, weight_columns: list[int]) -> None:
        table = table.append_column("feature_weights", table["clue_weights"])
        for name in ("shape", "asks_gaps"):
            table = table.append_column(name, pa.nulls(len(table)))
        super().__init__(table, vocabulary, index, weight_columns)
        self._index = index

    def get(self, edge_type: int) -> RelationModel | None:
        if (model := super().get(edge_type)) is None:
            return None
        graph, twin = self._index.graph, self._index.twin(edge_type)
        asks_gaps = edge_type == asking_edge_type(graph, relation_of(edge_type))
        model = replace(model, shape=shape_of(graph, edge_type), asks_gaps=asks_gaps)
        if twin.edge_type < 0:
            return model
        link, facts = pad((twin.edge_type,)), int(graph.edge_counts[edge_type])
        others = (model.steps != link).any(axis=1)
        added = {
            "steps": link,
            "hits": [round(twin.share * facts)],
            "totals": [facts],
            "hiri_weights": [TWIN_WEIGHT**2],
            "path_weights": [TWIN_WEIGHT],
        }
        columns: dict[str, Any] = {name: getattr(model, name) for name in added}
        for name, column in columns.items():
            columns[name] = np.concatenate([column[others], np.asarray(added[name], column.dtype)])
        return replace(model, **columns)
