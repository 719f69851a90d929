"""Gathers the items of the review page, and writes it into the run folder."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.decisions.precision import BANDS, bands_of
from kglib.decisions.stored import mirrors_of
from kglib.io.locations import Location
from kglib.report import review_order, selection
from kglib.report.review import render_review
from kglib.report.review_order import SAMPLED_EVERY, ListName
from kglib.report.selection import Rows
from kglib.report.settings import ReviewSettings
from kglib.spark.table import Table
from kglib.spark.tasks import gather, task_count
from kglib.store.run_folder import REVIEW
from kglib.workflows.deciding import FACTS_PER_QUERY, mirrors_among
from kglib.workflows.job import Job
from kglib.workflows.lists import without_values

ROWS_PER_QUERY = 20  # rows of a list that are sorted in the time of one query


def write_review(job: Job, lists: Mapping[ListName, Table]) -> Location:
    """Write the run's `review.html`, from the whole lists."""
    items = {name: review_items(job, table, name) for name, table in lists.items()}
    sizes = {name: table.count() for name, table in lists.items()}
    labels = labels_of(job, selection.entities_in([row for rows in items.values() for row in rows]))
    return job.run.write(REVIEW, render_review(job.run.folder.name, items, sizes, labels).encode())


def review_items(job: Job, table: Table, list_name: ListName) -> Rows:
    """The rows of a list that the page offers, in its order, with `sampled` and `mirror`."""
    if list_name == "suspects":
        table = without_values(table, job.run.graph)
    leading, sample = choose_rows(table, list_name, job.settings.review, job.settings.seed)
    return review_order.mixed(leading, sample, _mirrors(job, {row["relation"] for row in leading + sample}))


def choose_rows(table: Table, list_name: ListName, settings: ReviewSettings, seed: int) -> tuple[Rows, Rows]:
    """Those of the highest merit, and the random sample. No others reach the driver."""
    sizes = _band_sizes(table)
    # A night with another list draws another sample: the lowest draws of the last one have been decided.
    salt = hashlib.sha256(f"{seed} {sizes.tolist()}".encode()).hexdigest()[:16]
    turns = review_order.turns_of_bands(list_name)
    quotas = np.minimum(settings.sample * turns, -(-sizes // SAMPLED_EVERY))
    leading = _leading(table, list_name, getattr(settings, list_name), int(sizes.sum()))
    return leading.to_pylist(), _sample(table, salt, quotas, turns).to_pylist()


def _mirrors(job: Job, relations: set[str]) -> dict[str, str]:
    """For those of the relations whose facts have mirrors, a relation under which a decision will hold too."""
    graph = job.run.graph
    spark = job.spark_for(graph.summary["facts"] / FACTS_PER_QUERY)
    found = mirrors_among(spark, graph, relations, job.settings, mirrors_of(job.run))
    return {name: others[0] for name, others in found.sure.items()}


def labels_of(job: Job, names: list[str]) -> dict[str, str]:
    """Those of all relations, and of the named entities."""
    spark, relations = job.spark_for(0), job.run.graph.relations
    graph = job.run.graph.view(spark)

    def look_up(_: int) -> dict[str, str]:
        entities = graph.open().entities
        numbers = zip(names, entities.find_all(pa.array(names, pa.string())).tolist(), strict=True)
        return {name: entities.labels[number] for name, number in numbers if number < len(entities)}

    labels = dict(zip(relations["name"].to_pylist(), relations["label"].to_pylist(), strict=True))
    return {name: label for name, label in (labels | gather(spark, [[0]], look_up)[0]).items() if label}


def _band_sizes(table: Table) -> Ints:
    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch({"rows": np.bincount(bands_of(batch["probability"].to_numpy()), minlength=BANDS)})

    counts = table.select("probability").map(count, pa.schema({"rows": pa.int64()})).collect()
    return counts["rows"].to_numpy().reshape(-1, BANDS).sum(axis=0)


def _leading(table: Table, list_name: ListName, count: int, size: int) -> pa.Table:
    schema = table.schema.append(pa.field("merit", pa.float64()))

    def of_partition(rows: pa.Table) -> list[pa.Table]:
        return [review_order.best_of_relations(review_order.with_merit(rows, list_name), count)]

    def of_relations(rows: pa.Table) -> list[pa.Table]:
        return [review_order.best(review_order.varied(rows), count)]

    tasks = task_count(table.spark, size / ROWS_PER_QUERY)
    leading = table.map_partitions(of_partition, schema).repartition(tasks, "relation")
    return _in_one_task(leading.map_partitions(of_relations, schema), lambda rows: review_order.best(rows, count))


def _sample(table: Table, salt: str, quotas: Ints, turns: Ints) -> pa.Table:
    def draw(rows: pa.Table) -> pa.Table:
        return review_order.drawn(rows, quotas, turns)

    schema = table.schema.append(pa.field("draw", pa.float64()))
    return _in_one_task(table.map_partitions(lambda rows: [draw(review_order.with_draws(rows, salt))], schema), draw)


def _in_one_task(table: Table, cut: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """The last cut is made before the rows go to the driver, so their number does not grow with the partitions."""
    return table.repartition(1).map_partitions(lambda rows: [cut(rows)], table.schema).collect()
