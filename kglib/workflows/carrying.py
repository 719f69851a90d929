"""Carries over the verdict that a gap or a stored fact is not worth listing, unless its surroundings change.

The screen's guess sums up the look-ups around a row, so it rises when a change nearby speaks for listing the row.
Nothing that is listed, or nearly, is ever carried over: its probability and its evidence are always tonight's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints
from kglib.ranking.screening.screen import Screen
from kglib.spark.table import Table
from kglib.store.parts import Part
from kglib.workflows.checkpoints import ROWS, Checkpoints, value_of

SCREEN, PASSED, OPEN = KEPT_STEPS = "screen", "passed", "open"
# `key` is a hash of the row's names, and `guess` the screen's when the full model last saw the row.
PASSED_FIELDS = [("key", pa.int64()), ("guess", pa.float32()), ("carried", pa.bool_())]
NEVER_CARRIED = np.nan  # as a guess
MOST_RISE = 0.5  # of a guess, in log-odds
PARTITION_ROWS = 2_000_000
GUESS_SCHEMA = pa.schema(PASSED_FIELDS[:2])
EARLIER_SCHEMA = pa.schema({"key": pa.int64(), "earlier_guess": pa.float32()})


@dataclass(frozen=True)
class EarlierList:
    """What is kept of a list that the same model made under the same settings."""

    screen: Screen
    passed: Part
    open_rows: Part

    @classmethod
    def open(cls, checkpoints: Checkpoints) -> EarlierList | None:
        """None if anything is missing or damaged."""
        screen, passed, open_rows = map(checkpoints.find, KEPT_STEPS)
        return cls(Screen.from_json(value_of(screen)), passed, open_rows) if screen and passed and open_rows else None

    def carry_over(self, passed: Table, rows: float) -> Table:
        """Marks `carried` among about so many `rows` that end in `PASSED_FIELDS`."""

        def as_earlier(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (batch.rename_columns(EARLIER_SCHEMA.names) for batch in batches)

        seen, still_open = (part.table(passed.spark, ROWS, GUESS_SCHEMA) for part in (self.passed, self.open_rows))
        together = passed.union(seen.union(still_open).map(as_earlier, EARLIER_SCHEMA))
        return together.repartition(1 + int(rows / PARTITION_ROWS), "key").map_partitions(_mark_carried, passed.schema)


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


class Screened(NamedTuple):
    """The rows that passed a screen."""

    fresh: Table  # those that the full model must see
    counts: dict[int, int]  # of those, by group
    carried: int


@dataclass(frozen=True)
class ListSteps:
    """Where the steps of one list are kept, and the earlier list from which it may carry verdicts over."""

    checkpoints: Checkpoints
    earlier: EarlierList | None = None
    serves_next_night: bool = False

    def screen(self, learn: Callable[[], Screen | None]) -> Screen | None:
        """Guesses can only be compared under one screen, so the earlier list's serves again."""

        def make() -> dict[str, object] | None:
            screen = self.earlier.screen if self.earlier else learn()
            return screen.to_json() if screen else None

        stored = self.checkpoints.value(SCREEN, make)
        return Screen.from_json(stored) if stored else None

    def screened(self, rows: Table, group: str, passing: Callable[[pa.Schema], Table], count: float) -> Screened:
        """`passing` gives about `count` of the rows, in a schema that ends in `PASSED_FIELDS`."""
        own_schema = rows.schema.remove(rows.schema.get_field_index("slice"))
        schema = pa.schema([*own_schema, *PASSED_FIELDS])

        def make() -> Table:
            return self.earlier.carry_over(passing(schema), count) if self.earlier else passing(schema)

        def not_carried(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (batch.filter(pc.invert(batch["carried"])) for batch in batches)

        passed = self.checkpoints.table(PASSED, rows.spark, schema, make)
        fresh = passed.map(not_carried, own_schema)
        counts = fresh.count_by(group)
        return Screened(fresh, counts, passed.count() - sum(counts.values()) if self.earlier else 0)

    def keep_open(self, verdicts: Table, keys_of: Callable[[pa.RecordBatch], Ints]) -> None:
        """Have the next night judge the rows with these keys again, whatever its screen says."""

        def as_guesses(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for keys in map(keys_of, batches):
                yield pa.record_batch([keys, np.full(len(keys), -np.inf)], GUESS_SCHEMA.names)

        if self.serves_next_night:
            self.checkpoints.table(OPEN, verdicts.spark, GUESS_SCHEMA, lambda: verdicts.map(as_guesses, GUESS_SCHEMA))
