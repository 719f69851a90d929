"""Numbered blocks of items that exchange messages, in this process or on Spark."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kglib.arrays import Flags, Ints, run_slices
from kglib.psl.parts import Parts
from kglib.spark.threads import in_threads

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Message = tuple[int, Any]  # the number of a block, and an item for it
_tags = itertools.count()


class Block(NamedTuple):
    """One of `total` blocks. Each entity belongs to one."""

    number: int = 0
    total: int = 1

    def of(self, entities: Ints) -> Ints:
        """The block of each entity."""
        return entities % self.total

    def owns(self, entities: Ints) -> Flags:
        """Which of the entities belong to this block."""
        return self.of(entities) == self.number


def by_block(numbers: Ints) -> Iterator[tuple[int, Ints]]:
    """Each number, with the places at which it stands."""
    order = np.argsort(numbers, kind="stable")
    return ((number, order[own]) for number, own in run_slices(numbers[order]).items())


@dataclass(frozen=True)
class Blocks:
    """A list of items for each block. On Spark a block is a partition, and each step is lazy.

    A step calls `work(block, items, ...)` for every block, with one more list of items for each of the `others`.
    """

    spark: SparkSession | None
    count: int
    items: Any  # a list for each block; or an RDD of (block, (tag, item))
    tag: int = -1  # tells the items apart in a union of RDDs

    @classmethod
    def of_messages(cls, messages: Parts, count: int) -> Blocks:
        """Deliver each message to its block."""
        if messages.spark is None:
            lists: list[list[Any]] = [[] for _ in range(count)]
            for number, item in messages.items:
                lists[number].append(item)
            return cls(None, count, lists)
        tag = next(_tags)
        tagged = messages.map(lambda message: (message[0], (tag, message[1])))
        return cls(messages.spark, count, tagged.shuffle(count).items, tag)

    def map(self, work: Callable[..., Iterable[Any]], *others: Blocks) -> Blocks:
        """The items that `work` yields stay in their block."""
        if self.spark is None:
            return Blocks(None, self.count, self._run_here(work, others))
        tag = next(_tags)

        def tagged(block: Block, *lists: list[Any]) -> Iterator[Message]:
            return ((block.number, (tag, item)) for item in work(block, *lists))

        return Blocks(self.spark, self.count, self._run_on_spark(tagged, others, stays=True), tag)

    def send(self, work: Callable[..., Iterable[Message]], *others: Blocks, count: int | None = None) -> Blocks:
        """`work` yields messages: to as many blocks as these, or to `count`."""
        return Blocks.of_messages(self.parts(work, *others), count or self.count)

    def parts(self, work: Callable[..., Iterable[Any]], *others: Blocks) -> Parts:
        """The items that `work` yields, whatever their block."""
        if self.spark is None:
            return Parts(None, list(itertools.chain.from_iterable(self._run_here(work, others))))
        return Parts(self.spark, self._run_on_spark(work, others, stays=False))

    def collect(self, work: Callable[..., Iterable[Any]], *others: Blocks) -> list[Any]:
        """The same, in this process."""
        return self.parts(work, *others).collect()

    def keep(self) -> Blocks:
        """Keep the items once they are computed. What was sent is kept anyway, in Spark's shuffle files."""
        Parts(self.spark, self.items).keep()
        return self

    def _run_here(self, work: Callable[..., Iterable[Any]], others: Sequence[Blocks]) -> list[list[Any]]:
        def run(number: int) -> list[Any]:
            return list(work(Block(number, self.count), *(blocks.items[number] for blocks in (self, *others))))

        return in_threads(run, range(self.count))

    def _run_on_spark(self, work: Callable[..., Iterable[Any]], others: Sequence[Blocks], stays: bool) -> Any:
        united = self.items
        for other in others:
            united = united.union(other.items)  # RDDs with one partitioner are united partition by partition
        assert united.getNumPartitions() == self.count
        run = partial(_run_partition, work, [blocks.tag for blocks in (self, *others)], self.count)
        return united.mapPartitionsWithIndex(run, preservesPartitioning=stays)


def _run_partition(
    work: Callable[..., Iterable[Any]], tags: list[int], count: int, number: int, items: Iterable[Message]
) -> Iterable[Any]:
    lists: dict[int, list[Any]] = {tag: [] for tag in tags}
    for _, (tag, item) in items:
        lists[tag].append(item)
    return work(Block(number, count), *lists.values())
