"""Carries over the verdict that a gap or a stored fact is not worth listing, unless its surroundings change.

The screen's guess sums up the look-ups around a row, so it rises when a change nearby speaks for listing the row.
Nothing that is listed is ever carried over: its probability and its evidence are always tonight's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.decisions.in_force import ids_in
from kglib.errors import OutputError
from kglib.graph.index import Index
from kglib.graph.stored import GraphView
from kglib.io.locations import Location
from kglib.io.outputs import result_files
from kglib.ranking.screening.screen import Screen
from kglib.spark.table import Table
from kglib.store.parts import Part
from kglib.workflows.checkpoints import ROWS, Checkpoints, value_of
from kglib.workflows.lists import read_result

SCREEN, PASSED = KEPT_STEPS = "screen", "passed"
# `key` is a hash of the row's names, and `guess` the screen's when the full model last saw the row.
PASSED_FIELDS = [("key", pa.int64()), ("guess", pa.float32()), ("carried", pa.bool_())]
NEVER_CARRIED = np.nan  # as a guess
MOST_RISE = 0.5  # of a guess, in log-odds
PARTITION_ROWS = 2_000_000
EARLIER_SCHEMA = pa.schema({"key": pa.int64(), "earlier_guess": pa.float32()})
Keys = Callable[[Index, Ints, Ints, Ints], Ints]  # those of the rows that could list some heads, relations and tails


@dataclass(frozen=True)
class EarlierList:
    """A list that the same model made under the same settings, with its screen and the rows that passed it."""

    folder: Location
    screen: Screen
    passed: Part

    @classmethod
    def open(cls, folder: Location, checkpoints: Checkpoints) -> EarlierList | None:
        """None if anything is missing or damaged."""
        screen, passed = map(checkpoints.find, KEPT_STEPS)
        try:
            result_files(folder)
        except OutputError:
            return None
        return cls(folder, Screen.from_json(value_of(screen)), passed) if screen and passed else None

    def carry_over(self, passed: Table, rows: float, graph: GraphView, keys_of: Keys) -> Table:
        """Marks `carried` among about so many `rows` that end in `PASSED_FIELDS`."""
        spark, schema = passed.spark, passed.schema

        def as_earlier(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (batch.rename_columns(EARLIER_SCHEMA.names) for batch in batches)

        def as_listed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                ids = ids_in(graph.open(), batch)
                keys = keys_of(graph.open(), *ids[:, ids[0] >= 0])
                yield pa.record_batch([keys, np.full(len(keys), -np.inf)], EARLIER_SCHEMA.names)

        seen = self.passed.table(spark, ROWS, pa.schema(PASSED_FIELDS[:2])).map(as_earlier, EARLIER_SCHEMA)
        listed = read_result(spark, self.folder, pa.schema(dict.fromkeys(PARTS, pa.string())))
        together = passed.union(seen).union(listed.map(as_listed, EARLIER_SCHEMA))
        return together.repartition(1 + int(rows / PARTITION_ROWS), "key").map_partitions(_mark_carried, schema)


def _mark_carried(rows: pa.Table) -> Iterator[pa.Table]:
    is_tonight = pc.is_valid(rows["carried"])
    tonight = rows.filter(is_tonight).drop_columns("earlier_guess")
    # Arrow's releases differ on the minimum of NaNs.
    earlier = rows.filter(pc.invert(pc.or_kleene(is_tonight, pc.is_nan(rows["earlier_guess"]))))
    earlier = earlier.group_by("key").aggregate([("earlier_guess", "min")])
    before = earlier["earlier_guess_min"].take(pc.index_in(tonight["key"], earlier["key"])).fill_null(-np.inf)
    guesses, before = tonight["guess"].to_numpy(), before.to_numpy()
    carried = guesses <= before + MOST_RISE
    # The old guess stays, so that small rises add up from night to night.
    marked = tonight.drop_columns(["guess", "carried"]).append_column("guess", [np.where(carried, before, guesses)])
    yield marked.append_column("carried", [carried])


def choose_screen(
    checkpoints: Checkpoints, earlier: EarlierList | None, learn: Callable[[], Screen | None]
) -> Screen | None:
    """Guesses can only be compared under one screen, so the earlier list's serves again."""

    def make() -> dict[str, object] | None:
        screen = earlier.screen if earlier else learn()
        return screen.to_json() if screen else None

    stored = checkpoints.value(SCREEN, make)
    return Screen.from_json(stored) if stored else None


def not_carried(passed: Table, schema: pa.Schema) -> Table:
    """The rows that the full model must see, with the columns of `schema`."""
    return passed.map(lambda batches: (batch.filter(pc.invert(batch["carried"])) for batch in batches), schema)
