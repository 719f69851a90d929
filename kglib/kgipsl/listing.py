"""Lists predictions once they have been judged together: rules add some, and change their ranks."""

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.graph.edge_types import backward, forward, is_backward
from kglib.kgipsl.accepting import Accepted
from kglib.kgipsl.facts import Facts, asked_edge_types, asking_edge_types, places_in_groups
from kglib.kgipsl.judgement import Judgement, with_columns
from kglib.ranking.calibration import LEAST_PROBABLE
from kglib.ranking.gap_budgets import chosen_relations
from kglib.ranking.rankers import ranker_of
from kglib.ranking.verdicts import LIKELY


def list_gaps(judgement: Judgement) -> tuple[pa.Table, Accepted]:
    """The predictions and the likely derived facts. A lowered prediction stays, and so does any accepted fact."""
    store, settings = judgement.store, judgement.plan.model.settings.predict
    derived = np.arange(store.candidates, store.targets.size)
    wanted = chosen_relations(store.relation_names, settings)[store.targets.relations]
    accepted = judgement.accept(np.flatnonzero(wanted))
    probable = (judgement.values >= settings.min_probability) & (judgement.values > LEAST_PROBABLE)
    added = derived[(wanted & (probable | accepted.flags))[derived]]
    rows = _ranked(judgement, added, asking_edge_types(judgement.plan.model.scorer, store.targets.relations[added]))
    targets, ranks = rows["target"].to_numpy(), rows["rank"].to_numpy()
    is_likely = np.maximum(judgement.values, store.priors)[targets] >= LIKELY
    listed = (ranks <= settings.top) | (is_likely & (ranks <= settings.likely)) | accepted.flags[targets]
    return rows.filter(listed), accepted


def list_answers(judgement: Judgement) -> tuple[pa.Table, Accepted]:
    """The best answers of each query, among which are those that a rule has raised."""
    facts, targets = judgement.store.targets, judgement.rows["target"].to_numpy()
    edge_types = asked_edge_types(judgement.rows)
    raised = np.flatnonzero(judgement.values > judgement.store.priors)
    added, sides = np.tile(raised, 2), np.append(forward(facts.relations[raised]), backward(facts.relations[raised]))
    asked = np.isin(_queries(facts.take(added), sides), _queries(facts.take(targets), edge_types))
    fresh = asked & ~np.isin(sides << 32 | added, edge_types << 32 | targets)
    rows = _ranked(judgement, added[fresh], sides[fresh])
    rows = rows.filter(rows["rank"].to_numpy() <= judgement.plan.model.settings.predict.top)
    return rows, judgement.accept(rows["target"].to_numpy())


def _queries(facts: Facts, edge_types: Ints) -> Ints:
    """A number for the query that each fact answers."""
    return edge_types << 32 | facts.ends(edge_types)[0]


def _ranked(judgement: Judgement, added: Ints, added_edge_types: Ints) -> pa.Table:
    """The rows and the added targets, ranked anew. An added or moved answer gets the score of its probability."""
    missing = pa.array(np.where(is_backward(added_edge_types), "head", "tail"), pa.string())
    more = with_columns(judgement.details.take(added), {"missing": missing})
    rows = pa.concat_tables([judgement.rows, more], promote_options="default")
    targets, facts, edge_types = rows["target"].to_numpy(), Facts.in_rows(rows), asked_edge_types(rows)
    earlier = rows["score"].fill_null(-np.inf).to_numpy()
    model = judgement.plan.model
    strengths = model.shared.calibration.strength_of(judgement.values[targets])
    rescored = judgement.moved[targets] | (np.arange(len(rows)) >= len(judgement.rows))
    scores = np.where(rescored, ranker_of(model.settings).scores_of(strengths), earlier)
    name_hashes = judgement.store.index.entities.keys[facts.ends(edge_types)[1]]
    order = -scores, -earlier, rows["rank"].fill_null(0).to_numpy(), name_hashes
    return with_columns(rows, {"score": scores, "rank": 1 + places_in_groups(_queries(facts, edge_types), *order)})
