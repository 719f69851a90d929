"""Gives a block's rows the result of joint inference: rules move some, add some, and change their ranks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Ints
from kglib.graph.edge_types import backward, forward, is_backward
from kglib.kgipsl.accepting import level_of
from kglib.kgipsl.blocks import Block
from kglib.kgipsl.causes import Causes
from kglib.kgipsl.facts import ID_COLUMNS, Facts, asked_edge_types, asking_edge_types, places_among, places_in_groups
from kglib.kgipsl.plan import Plan, Purpose
from kglib.kgipsl.reasons import rule_items, with_reasons
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.ranking.answers import judge_facts
from kglib.ranking.calibration import LEAST_PROBABLE
from kglib.ranking.gap_budgets import chosen_relations
from kglib.ranking.rankers import ranker_of
from kglib.ranking.verdicts import LIKELY


def with_columns(rows: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The rows with some columns added or replaced."""
    return pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), **columns})


class Listing:
    """The outcomes that reached one block, and the threshold of the candidates that have none."""

    def __init__(self, plan: Plan, rules: RuleSet, block: Block, messages: list[Any], threshold: int) -> None:
        self._plan, self._rules, self._block, self._threshold = plan, rules, block, threshold
        self._outcomes = Targets.join(item for item in messages if isinstance(item, Targets))
        self._causes = Causes.join(item for item in messages if isinstance(item, Causes))
        self.broken = sum(item for item in messages if isinstance(item, int))

    def result(self, rows: pa.Table) -> pa.Table:
        """The rows, which have a `prior`, and those that rules add, with the stage's columns."""
        purpose = self._plan.purpose
        if purpose is Purpose.GAPS:
            rows = self._listed_gaps(self._ranked(rows, *self._derived_gaps()))
        elif purpose is Purpose.QUERIES:
            rows = self._ranked(rows, *self._raised_answers(rows))
            rows = rows.filter(rows["rank"].to_numpy() <= self._plan.settings.predict.top)
        else:
            rows = self._judged(rows)
        if not len(self._causes.clauses) or not len(rows):
            return rows
        return with_columns(rows, with_reasons(rows, rule_items(self._rules, self._causes, Facts.in_rows(rows))))

    def _judged(self, rows: pa.Table) -> pa.Table:
        places = places_among(Facts.in_rows(rows), self._outcomes.facts)
        outcomes, known = self._outcomes.take(places[places >= 0]), places >= 0
        values, implied = rows["prior"].to_numpy().copy(), np.zeros(len(rows), np.bool_)
        accepted = level_of(values) >= self._threshold
        values[known] = np.maximum(outcomes.values, LEAST_PROBABLE)
        accepted[known], implied[known] = outcomes.have(Role.ACCEPTED), outcomes.have(Role.IMPLIED)
        columns = {"probability": values, "probability_before": rows["probability"], "accepted": accepted}
        return with_columns(rows, columns | {"implied": pc.or_(rows["implied"].fill_null(False), pa.array(implied))})

    def _derived_gaps(self) -> tuple[Facts, Ints]:
        """The derived facts of this block's queries that are likely enough to list, or accepted."""
        outcomes, settings = self._outcomes, self._plan.settings.predict
        probable = (outcomes.values >= settings.min_probability) & (outcomes.values > LEAST_PROBABLE)
        wanted = outcomes.derived & chosen_relations(self._rules.relations, settings)[outcomes.relations]
        facts = outcomes.facts.take(wanted & (probable | outcomes.have(Role.ACCEPTED)))
        edge_types = asking_edge_types(self._plan.model.scorer, facts.relations)
        own = self._block.owns(facts.ends(edge_types)[0])
        return facts.take(own), edge_types[own]

    def _listed_gaps(self, rows: pa.Table) -> pa.Table:
        """A lowered prediction stays, and so does any accepted fact."""
        settings, ranks = self._plan.settings.predict, rows["rank"].to_numpy()
        is_likely = np.maximum(rows["probability"].to_numpy(), rows["probability_before"].to_numpy()) >= LIKELY
        listed: Flags = (ranks <= settings.top) | (is_likely & (ranks <= settings.likely)) | rows["accepted"].to_numpy()
        return rows if listed.all() else rows.filter(listed)

    def _raised_answers(self, rows: pa.Table) -> tuple[Facts, Ints]:
        """The facts that a rule raised, and that answer one of the rows' queries without being among its rows."""
        raised = self._outcomes.facts.take(self._outcomes.values > self._outcomes.priors)
        facts, sides = Facts.join([raised, raised]), np.append(forward(raised.relations), backward(raised.relations))
        listed, edge_types = Facts.in_rows(rows), asked_edge_types(rows)
        is_new = places_among(facts._replace(relations=sides), listed._replace(relations=edge_types)) < 0
        wanted = is_new & np.isin(_queries(facts, sides), _queries(listed, edge_types))
        return facts.take(wanted), sides[wanted]

    def _ranked(self, rows: pa.Table, added: Facts, added_edge_types: Ints) -> pa.Table:
        """The rows and the added facts, ranked anew. An added or moved answer gets the score of its probability."""
        given, model = len(rows), self._plan.model
        if added.size:
            missing = pa.array(np.where(is_backward(added_edge_types), "head", "tail"), pa.string())
            more = self._verdicts(added)
            more = with_columns(more, {"missing": missing, "prior": more["probability"]})
            rows = pa.concat_tables([rows, more], promote_options="default")
        rows = self._judged(rows)
        facts, edge_types, values = Facts.in_rows(rows), asked_edge_types(rows), rows["probability"].to_numpy()
        earlier = rows["score"].fill_null(-np.inf).to_numpy()
        rescored = (values != rows["probability_before"].to_numpy()) | (np.arange(len(rows)) >= given)
        strengths = model.shared.calibration.strength_of(values)
        scores = np.where(rescored, ranker_of(model.settings).scores_of(strengths), earlier)
        name_hashes = self._rules.open_index().entities.keys[facts.ends(edge_types)[1]]
        order = -scores, -earlier, rows["rank"].fill_null(0).to_numpy(), name_hashes
        return with_columns(rows, {"score": scores, "rank": 1 + places_in_groups(_queries(facts, edge_types), *order)})

    def _verdicts(self, facts: Facts) -> pa.Table:
        """A row for each fact, in order: the path model's verdict, if the graph has its relation."""
        scorer, (distinct, places), parts = self._plan.model.scorer, facts.distinct(), []
        for relation in np.unique(distinct.relations).tolist():
            heads, _, tails = own = distinct.take(distinct.relations == relation)
            if relation < len(scorer.index.relations):
                parts.append(pa.table(judge_facts(scorer, relation, heads, tails)))
                continue
            names, name = scorer.index.entities.names, pa.repeat(self._rules.relations[relation], own.size)
            blank = {"head": names.take(heads), "relation": name, "tail": names.take(tails)}
            blank |= {"probability": np.full(own.size, LEAST_PROBABLE), **dict(zip(ID_COLUMNS, own, strict=True))}
            parts.append(pa.table(blank))
        return pa.concat_tables(parts, promote_options="default").take(places)


def _queries(facts: Facts, edge_types: Ints) -> Ints:
    """A number for the query that each fact answers."""
    return edge_types << 32 | facts.ends(edge_types)[0]
