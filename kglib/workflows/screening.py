"""Learns a screen from the full model's verdicts on a sample, so that a job can look at every gap and stored fact."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints
from kglib.graph.edge_types import relation_of
from kglib.graph.splits import hash_fractions
from kglib.kgipsl.stage import ID_COLUMNS
from kglib.ranking.calibration import LEAST_PROBABLE, MOST_PROBABLE
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.scoring import Scorer
from kglib.ranking.screening.facts import fact_features
from kglib.ranking.screening.gaps import gap_features
from kglib.ranking.screening.screen import Screen, fit_screen, sample_size
from kglib.ranking.stored import ModelView
from kglib.ranking.verdicts import Judge
from kglib.settings import Settings
from kglib.spark.table import Table, groups_of
from kglib.spark.tasks import task_count

SAMPLE_SCHEMA = pa.schema({"features": pa.list_(pa.float32()), "log_odds": pa.float64(), "order": pa.float64()})
SCREENED_PER_QUERY = 20  # gaps or facts that are screened in the time of one query
SAMPLE_SALT = 2**33  # above the salts of the hold-out and of the audit's sample
LEAST_GAP_SAMPLES = 5  # so many samples' worth of gaps reach the full model in any case: it lists less likely ones too
LEAST_FACT_SAMPLES = 1
LEAST_SHARE = 0.03  # a margin for kinds of rows that the sample lacks
LEAST_ROWS = 50


class ScreenPlan(NamedTuple):
    """The sizes of one screen, as shares of all the rows."""

    sampled_share: float
    least_share: float  # that passes

    def fit(self, sample: Table, settings: Settings) -> Screen | None:
        """From rows of `SAMPLE_SCHEMA`; None if they are too few to learn from."""
        rows = sample.collect().sort_by("order")  # so that the screen does not depend on the tasks
        if len(rows) < LEAST_ROWS:
            return None
        features = rows["features"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1).copy()
        log_odds = rows["log_odds"].to_numpy()
        return fit_screen(features, log_odds, settings.screen.recall, self.least_share, settings.seed)


def plan_screen(rows: int, least_samples: int, settings: Settings) -> ScreenPlan | None:
    """None if the full model may as well see all the rows."""
    sampled, least = sample_size(rows, settings.screen.sample), least_samples * settings.screen.sample
    if settings.screen.recall == 1 or rows <= least + 2 * sampled:
        return None
    return ScreenPlan(sampled / rows, max(least / rows, LEAST_SHARE))


def _sample_batch(features: Floats, probabilities: Floats, order: Floats) -> pa.RecordBatch:
    bounded = np.clip(probabilities, LEAST_PROBABLE, MOST_PROBABLE)
    lists = pa.FixedSizeListArray.from_arrays(features.ravel(), features.shape[1])
    return pa.record_batch([lists, np.log(bounded / (1 - bounded)), order], SAMPLE_SCHEMA.names)


def sample_gaps(queries: Table, model: ModelView, share: float) -> Table:
    """Rows of `SAMPLE_SCHEMA` for a share of the queries, by the probability of each one's best answer.

    Those with an implied answer are left out. They always pass, and would hide what the screen misses of the rest.
    """

    def ask(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        scorer = model.scorer
        for edge_type, rows in groups_of(partition, "edge_type"):
            entities, salt = rows["entity"].to_numpy(), SAMPLE_SALT + model.settings.seed
            fractions = hash_fractions(scorer.index, relation_of(edge_type), entities, entities, salt)
            entities, fractions = entities[fractions < share], fractions[fractions < share]
            if len(entities):
                features, implied = gap_features(scorer, edge_type, entities)
                probabilities = _best_probabilities(scorer, edge_type, entities[~implied])
                yield _sample_batch(features[~implied], probabilities, fractions[~implied])

    return queries.map_partitions(ask, SAMPLE_SCHEMA)


def _best_probabilities(scorer: Scorer, edge_type: int, entities: Ints) -> Floats:
    judge = Judge(scorer.of(edge_type), reasons=0)
    verdicts = (judge.best(entity, 1) for entity in entities.tolist())
    return np.array([found[0].probability if found else 0.0 for found in verdicts])


def passing_gaps(queries: Table, model: ModelView, screen: Screen) -> Table:
    """The queries that the full model should answer."""

    def keep(partition: pa.Table) -> Iterator[pa.Table]:
        for edge_type, rows in groups_of(partition, "edge_type"):
            features, implied = gap_features(model.scorer, edge_type, rows["entity"].to_numpy().copy())
            yield rows.filter(implied | screen.passes(features))

    return queries.map_partitions(keep, queries.schema)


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
