"""Learns a screen from the full model's verdicts on a sample, so that a job can look at every gap and stored fact."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags, Floats, Ints
from kglib.columns import PARTS
from kglib.graph.edge_types import backward, forward, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.splits import fact_hashes, hash_fractions
from kglib.graph.stored import GraphView
from kglib.kgipsl.stage import ID_COLUMNS, JointStage
from kglib.ranking.calibration import LEAST_PROBABLE, MOST_PROBABLE
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.scoring import Scorer
from kglib.ranking.screening.facts import fact_features
from kglib.ranking.screening.gaps import gap_features
from kglib.ranking.screening.screen import Demands, Screen, fit_screen, sample_size
from kglib.ranking.stored import ModelView
from kglib.ranking.verdicts import Judge
from kglib.settings import Settings
from kglib.spark.table import Table, groups_of
from kglib.spark.tasks import task_count
from kglib.workflows.audit import cases_of
from kglib.workflows.carrying import NEVER_CARRIED
from kglib.workflows.schema_checking import violation_test

SAMPLE_SCHEMA = pa.schema({"features": pa.list_(pa.float32()), "log_odds": pa.float64(), "order": pa.float64()})
SCREENED_PER_QUERY = 20  # gaps or facts that are screened in the time of one query
SAMPLE_SALT = 2**33  # above the salts of the hold-out and of the audit's sample
LEAST_ROWS = 50


class Margin(NamedTuple):
    """How much passes in any case, for the kinds of rows that a sample lacks: the larger of these."""

    samples: int  # times `screen.sample`
    share: float


FACT_MARGIN = Margin(1, 0.01)
GAP_MARGIN = Margin(5, 0.03)  # wider, since the list of gaps goes on far below the likely ones


class ScreenPlan(NamedTuple):
    """The share of all rows that a screen learns from, and what is asked of it."""

    sampled_share: float
    demands: Demands

    def fit(self, sample: Table, settings: Settings) -> Screen | None:
        """From rows of `SAMPLE_SCHEMA`; None if they are too few to learn from."""
        rows = sample.collect().sort_by("order")  # so that the screen does not depend on the tasks
        if len(rows) < LEAST_ROWS:
            return None
        features = rows["features"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1).copy()
        log_odds = rows["log_odds"].to_numpy()
        return fit_screen(features, log_odds, self.demands, settings.seed)


def plan_screen(rows: int, margin: Margin, least_probability: float, settings: Settings) -> ScreenPlan | None:
    """None if the full model may as well see all the rows."""
    sampled, least = sample_size(rows, settings.screen.sample), margin.samples * settings.screen.sample
    if settings.screen.recall == 1 or rows <= least + 2 * sampled:
        return None
    demands = Demands(settings.screen.recall, max(least / rows, margin.share), least_probability)
    return ScreenPlan(sampled / rows, demands)


def _sample_batch(features: Floats, probabilities: Floats, order: Floats) -> pa.RecordBatch:
    bounded = np.clip(probabilities, LEAST_PROBABLE, MOST_PROBABLE)
    lists = pa.FixedSizeListArray.from_arrays(features.ravel(), features.shape[1])
    return pa.record_batch([lists, np.log(bounded / (1 - bounded)), order], SAMPLE_SCHEMA.names)


def _sample_fractions(model: ModelView, queries: pa.RecordBatch | pa.Table) -> Floats:
    relations, entities = relation_of(queries["edge_type"].to_numpy()), queries["entity"].to_numpy()
    return hash_fractions(model.graph.open(), relations, entities, entities, SAMPLE_SALT + model.settings.seed)


def draw_gaps(queries: Table, model: ModelView, share: float) -> Table:
    """A share of the queries, by their names."""

    def draw(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch.filter(_sample_fractions(model, batch) < share) for batch in batches)

    return queries.map(draw, queries.schema)


def sample_gaps(queries: Table, model: ModelView) -> Table:
    """Rows of `SAMPLE_SCHEMA`, by the probability of each one's best answer.

    Those with an implied answer are left out. They always pass, and would hide what the screen misses of the rest.
    """

    def ask(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        scorer = model.scorer
        for edge_type, rows in groups_of(partition, "edge_type"):
            entities = rows["entity"].to_numpy().copy()
            features, implied = gap_features(scorer, edge_type, entities)
            probabilities = _best_probabilities(scorer, edge_type, entities[~implied])
            yield _sample_batch(features[~implied], probabilities, _sample_fractions(model, rows)[~implied])

    return queries.map_partitions(ask, SAMPLE_SCHEMA)


def _best_probabilities(scorer: Scorer, edge_type: int, entities: Ints) -> Floats:
    judge = Judge(scorer.of(edge_type), reasons=0)
    verdicts = (judge.best(entity, 1) for entity in entities.tolist())
    return np.array([found[0].probability if found else 0.0 for found in verdicts])


def _passing(rows: pa.Table, keys: Ints, guesses: Floats, passes: Flags) -> pa.Table:
    """With `PASSED_FIELDS`."""
    rows = rows.append_column("key", [keys]).append_column("guess", [guesses])
    return rows.append_column("carried", [np.zeros(len(rows), np.bool_)]).filter(passes)


def _gap_keys(index: Index, edge_types: Ints, entities: Ints) -> Ints:
    return fact_hashes(index, entities, relation_of(edge_types), entities, is_backward(edge_types))


def _known_ids(index: Index, rows: pa.RecordBatch) -> Ints:
    """int64 [3, facts]. A literal has no id, nor has a relation that only the user's rules name."""
    ids = np.array([rows[column].fill_null(-1).to_numpy() for column in ID_COLUMNS])
    sizes = np.array([[len(index.dictionary(part))] for part in PARTS])
    return ids[:, ((ids >= 0) & (ids < sizes)).all(axis=0)]


def gap_keys(graph: GraphView, predictions: pa.RecordBatch) -> Ints:
    """Those of both queries that each prediction answers."""
    index = graph.open()
    heads, relations, tails = _known_ids(index, predictions)
    return np.append(_gap_keys(index, forward(relations), heads), _gap_keys(index, backward(relations), tails))


def fact_keys(graph: GraphView, verdicts: pa.RecordBatch) -> Ints:
    """Those of the stored facts."""
    return fact_hashes(graph.open(), *_known_ids(graph.open(), verdicts))


def passing_gaps(queries: Table, model: ModelView, screen: Screen, schema: pa.Schema) -> Table:
    """The queries that the full model should answer. `schema` ends in `PASSED_FIELDS`."""

    def keep(partition: pa.Table) -> Iterator[pa.Table]:
        for edge_type, rows in groups_of(partition, "edge_type"):
            entities = rows["entity"].to_numpy().copy()
            features, implied = gap_features(model.scorer, edge_type, entities)
            guesses = screen.guess(features)
            passes = implied | (guesses >= screen.threshold)
            # A rejection can be withdrawn, and the look-ups would not show that.
            guesses[implied | np.isin(entities, model.decided.rejected.along(edge_type).entities)] = NEVER_CARRIED
            yield _passing(rows, _gap_keys(model.scorer.index, rows["edge_type"].to_numpy(), entities), guesses, passes)

    return queries.map_partitions(keep, schema)


def passing_facts(facts: Table, joint: JointStage, screen: Screen, schema: pa.Schema) -> Table:
    """The stored facts that the full model should judge. `schema` ends in `PASSED_FIELDS`.

    Violations of the schema always pass, and so do the relations that a hard rule of the user's names.
    """
    model, violating = joint.view, violation_test(joint)
    ruled = {name for clause in joint.own if clause.hard for name in clause.relations}

    def keep(partition: pa.Table) -> Iterator[pa.Table]:
        index = model.scorer.index
        for relation, rows in groups_of(partition, "relation"):
            guesses = screen.guess(fact_features(model.scorer, relation, cases_of(rows)))
            always = violating(rows) | (index.relations.names[relation] in ruled)
            passes = always | (guesses >= screen.threshold)
            guesses[always] = NEVER_CARRIED
            yield _passing(rows, fact_hashes(index, *(rows[part].to_numpy() for part in PARTS)), guesses, passes)

    return facts.map_partitions(keep, schema)


def sample_facts(verdicts: Table, model: ModelView, count: int) -> Table:
    """Rows of `SAMPLE_SCHEMA`, from an audit of about `count` facts."""

    def look_up(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        for relation, rows in groups_of(partition, "relation_id"):
            heads, tails = (rows[name].to_numpy().copy() for name in ("head_id", "tail_id"))
            features = fact_features(model.scorer, relation, Cases.stored(heads, tails))
            order = hash_fractions(model.scorer.index, relation, heads, tails, SAMPLE_SALT)
            yield _sample_batch(features, 1 - rows["probability"].to_numpy(), order)

    def without_violations(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Violations of the schema are added to any sample, and are judged whatever the screen says."""
        for batch in batches:
            yield batch.filter(batch["violation"].is_null())

    rows = verdicts.map(without_violations, pa.schema(map(verdicts.schema.field, (*ID_COLUMNS, "probability"))))
    tasks = task_count(verdicts.spark, count / SCREENED_PER_QUERY)
    return rows.repartition(tasks, "relation_id").map_partitions(look_up, SAMPLE_SCHEMA)
