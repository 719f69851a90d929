"""What a graph's attributes tell the error detector, and what they have against a fact."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from kglib.arrays import Floats, Ints, run_slices
from kglib.attributes.mapped import attributes_of
from kglib.attributes.vectors import SCALE
from kglib.graph.edge_types import backward, forward
from kglib.graph.index import Index
from kglib.graph.wording import Edge, Wording
from kglib.ranking.errors.objections import Objection, end_name
from kglib.signals import types, value_ranges, word_features
from kglib.signals.values import Compared, compared, comparison_text
from kglib.signals.word_search import new_bag

WORD_NAMES = ("named", "text_names", "title_shared", "cosine")
TYPE_NAMES = ("fit_best", "fit_worst", "peer_fit_worst", "lacks")
ATTRIBUTE_FEATURES = (
    *(f"words_{name}" for name in WORD_NAMES),
    "vectors_cosine",
    *(f"{end}_types_{name}" for end in ("tail", "head") for name in TYPE_NAMES),
    *(f"{end}_values_{name}" for end in ("tail", "head") for name in value_ranges.NAMES),
)
ATTRIBUTES_AGAINST = ("types_lacks", "values_difference_extreme", "values_range_extreme")
ATTRIBUTES_IN_FAVOUR = (
    *("types_fit_best", "types_fit_worst", "types_peer_fit_worst"),
    *("values_difference_fit", "values_range_fit", "values_fit_best", "values_fit_worst"),
)
LEAST_CASES = 30
FAR_BEYOND = 3
MOST_SHARE = 0.04  # some true facts lie at the edge of any range, so only a far rarer case is an objection


class AttributeChecker:
    """Compares facts of one relation with a sample of its others, in both directions."""

    def __init__(self, index: Index, relation: int) -> None:
        self._index, self._attributes, self._tables = index, attributes_of(index), index.files.attributes
        self._edge_types = forward(relation), backward(relation)

    @cached_property
    def _type_counts(self) -> list[types.TypeCounts]:
        return [types.count_types(self._index, end) for end in self._edge_types] if "types" in self._tables else []

    @cached_property
    def _comparisons(self) -> list[value_ranges.Comparisons]:
        ends = self._edge_types if "values" in self._tables else ()
        return [value_ranges.compare_values(self._index, end) for end in ends]

    def features(self, heads: Ints, tails: Ints) -> dict[str, Floats]:
        """Those of `ATTRIBUTE_FEATURES` for which the graph has attributes."""
        features: dict[str, Floats] = {}
        if "word_lists" in self._tables:
            columns = word_features.pair_columns(self._attributes.words, new_bag(), heads.copy(), tails.copy())
            features |= {f"words_{name}": columns[:, word_features.NAMES.index(name)] for name in WORD_NAMES}
        if "vectors" in self._tables:
            vectors = self._attributes.vectors
            features["vectors_cosine"] = (vectors[heads] / SCALE * vectors[tails] / SCALE).sum(axis=1)
        directions = [("tail", heads, tails), ("head", tails, heads)]
        for counts, (end, *pairs) in zip(self._type_counts, directions, strict=False):
            columns = _by_asker(partial(self._type_features, counts), len(types.NAMES), *pairs)
            features |= {f"{end}_types_{name}": columns[:, types.NAMES.index(name)] for name in TYPE_NAMES}
        for comparisons, (end, *pairs) in zip(self._comparisons, directions, strict=False):
            columns = _by_asker(partial(self._value_features, comparisons), len(value_ranges.NAMES), *pairs)
            features |= {f"{end}_values_{name}": columns[:, number] for number, name in enumerate(value_ranges.NAMES)}
        return features

    def _type_features(self, counts: types.TypeCounts, asker: int, answers: Ints) -> Floats:
        types.turn_to(self._attributes.types, counts, asker)
        return types.type_features(self._attributes.types, counts, answers)

    def _value_features(self, comparisons: value_ranges.Comparisons, asker: int, answers: Ints) -> Floats:
        tables = value_ranges.tables_for(self._attributes.values, comparisons, asker)
        return value_ranges.value_features(self._attributes.values, comparisons, tables, answers)

    def objections(self, fact: Edge) -> list[Objection]:
        """At most one of each kind. The fact leads from its head to its tail."""
        edges = fact, fact.reversed()
        of_types = [found for pair in zip(edges, self._type_counts, strict=False) for found in self._lacks_type(*pair)]
        of_values = [found for pair in zip(edges, self._comparisons, strict=False) for found in self._extreme(*pair)]
        strongest = (min(found, key=lambda objection: objection.share) for found in (of_types, of_values) if found)
        return [objection for objection in strongest if objection.share <= MOST_SHARE]

    def _lacks_type(self, edge: Edge, counts: types.TypeCounts) -> Iterator[Objection]:
        lists = self._attributes.types
        own = lists.type[lists.start[edge.target] : lists.start[edge.target + 1]].tolist()
        types.turn_to(lists, counts, edge.source)
        cases = int(counts.totals[types.OF_ALL] - counts.totals[types.OF_ASKER])

        def describe(usual: int, having: int, words: Wording) -> str:
            stated = f"{words.entity(edge.target)} is of the type {types.type_name(self._index, own[0])}"
            others = f"the {end_name(edge.edge_type)}s of {having:,} of {cases:,} other such facts are"
            return f"{stated}, not {types.type_name(self._index, usual)} as {others}"

        for usual in set(counts.usual.tolist()) - set(own) if own and cases >= LEAST_CASES else ():
            having = int(counts.answers[types.OF_ALL, usual] - counts.answers[types.OF_ASKER, usual])
            yield Objection("types", partial(describe, usual, having), [], (cases - having + 0.5) / (cases + 1))

    def _extreme(self, edge: Edge, comparisons: value_ranges.Comparisons) -> Iterator[Objection]:
        def describe(found: Compared, beyond: int, words: Wording) -> str:
            record = f"seen {beyond:,} {'time' if beyond == 1 else 'times'} in {len(found.others):,}"
            return f"{comparison_text(self._index, edge, found, words)}: {record}"

        tables = value_ranges.tables_for(self._attributes.values, comparisons, edge.source)
        for found in compared(self._index, comparisons, tables, edge):
            if len(found.others) >= LEAST_CASES and found.fit < 0 and self._contradicts(found):
                beyond = int(min((found.others >= found.difference).sum(), (found.others <= found.difference).sum()))
                yield Objection(
                    "values", partial(describe, found, beyond), [], (beyond + 0.5) / (len(found.others) + 1)
                )

    def _contradicts(self, found: Compared) -> bool:
        """Dates order events. Of any other value some entity has the largest, so it must lie far beyond all others."""
        first, second = found.attributes
        if first != value_ranges.RANGE and self._attributes.is_date[second]:
            return True
        usual = np.median(found.others)
        return bool(abs(found.difference - usual) > FAR_BEYOND * np.abs(found.others - usual).max())


def _by_asker(features: Callable[[int, Ints], Floats], width: int, askers: Ints, answers: Ints) -> Floats:
    columns, order = np.zeros((len(askers), width), np.float32), np.argsort(askers, kind="stable")
    for asker, rows in run_slices(askers[order]).items():
        columns[order[rows]] = features(asker, answers[order[rows]])
    return columns
