"""Lays the facts that an item of evidence cites end to end, as paths to draw."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from kglib.graph.edge_types import backward, forward
from kglib.graph.wording import NAME_LIMITS, chain_text, shorten

Fact = Mapping[str, str]


class Step(NamedTuple):
    """One edge of a path, and the entity that it leads to."""

    relation: str
    backward: bool
    stop: str


class Path(NamedTuple):
    """A chain of facts, by their names."""

    start: str
    steps: list[Step]

    def text(self, labels: Mapping[str, str], limit: int | None) -> str:
        """The path as evidence spells it, in labels of at most `limit` characters."""

        def spelt(name: str) -> str:
            return shorten(labels.get(name, name), limit)

        stops = [spelt(self.start), *(spelt(step.stop) for step in self.steps)]
        directions = [backward(0) if step.backward else forward(0) for step in self.steps]
        return chain_text(stops, [spelt(step.relation) for step in self.steps], directions)


class Drawing(NamedTuple):
    """An item of evidence as words, then paths, then more words."""

    before: str
    paths: list[Path]
    after: str


def draw(item: Mapping[str, Any], labels: Mapping[str, str]) -> Drawing:
    """Where the item's text spells its path, the drawing takes that place. Otherwise it follows the whole text."""
    facts = item["steps"]
    paths = walks(facts)
    for path, limit in product(paths, (None, *NAME_LIMITS)):
        before, found, after = item["text"].partition(path.text(labels, limit))
        if found:
            return Drawing(before.strip(), [path], after.lstrip(", "))
    return Drawing(item["text"], paths[:1] or [walks([fact])[0] for fact in facts], "")


def walks(facts: Sequence[Fact]) -> list[Path]:
    """The paths that take the facts in order, from either end of the first. None if they form no chain."""
    starts = [facts[0]["head"], facts[0]["tail"]] if facts else []
    return [path for start in starts if (path := _walk(start, facts))]


def _walk(start: str, facts: Sequence[Fact]) -> Path | None:
    steps, here = [], start
    for fact in facts:
        if here not in (fact["head"], fact["tail"]):
            return None
        is_backward = here != fact["head"]
        here = fact["head"] if is_backward else fact["tail"]
        steps.append(Step(fact["relation"], is_backward, here))
    return Path(start, steps)
