"""The words of labels and texts: whether one end names the other, and what entities with similar words have."""

from functools import cached_property, partial

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.attributes.mapped import attributes_of
from kglib.attributes.quoting import mention
from kglib.attributes.word_index import WordIndex
from kglib.graph.adjacency import Graph, Query
from kglib.graph.fact_samples import mismatched, sample_pairs
from kglib.graph.names import packed
from kglib.graph.slots import Slots
from kglib.graph.wording import Edge, Wording
from kglib.jit import kernel
from kglib.signals import word_features as columns
from kglib.signals.signal import Reason, Signal, SignalContext
from kglib.signals.votes import VOTE_NAMES, VOTES, cast_votes, new_ballot, vote_reason
from kglib.signals.word_features import Found, Spelling, add_word_scores, lend_voted, pair_columns, write_word_features
from kglib.signals.word_search import by_falling, look_up, new_bag, new_met

# The features that are shown as evidence, and from which value on: most of a title, by the rarity of its words.
SHOWN = np.array([columns.NAMED, columns.TEXT_NAMES, columns.TITLE_IN_TITLE, columns.HOLDS_TITLE])
LEAST_SHOWN = np.array([0.8**2, 0.8, 0.6, 0.6])
WEIGHED_AS = [[columns.NAMED, columns.NAMED_EARLY], [columns.NAMING], [columns.TITLE_SHARED], [columns.TITLE_SHARED]]
SAMPLED_FACTS, RIVALS = 128, 50
ROUGH_WEIGHTS = np.ones(columns.SHORTLIST_WIDTH, np.float32)
VOTE_COLUMNS = slice(columns.SIMILAR_VOTES, columns.SIMILAR_VOTES + len(VOTE_NAMES))


def _new_found() -> Found:
    return Found(new_bag(), new_met(), new_ballot(), new_ballot())


@kernel
def _propose(graph: Graph, index: WordIndex, found: Found, candidates: Slots, query: Query) -> None:
    similar, named = look_up(graph, index, found.bag, found.met, candidates, query)
    cast_votes(graph, candidates, query, similar, found.of_similar)
    cast_votes(graph, candidates, query, named, found.of_named)
    votes = found.of_similar.shares[: found.of_similar.totals[0], VOTES].copy()
    lend_voted(index, found, candidates.keys, by_falling(votes, columns.LENDING_ANSWERS))


class Words(Signal):
    """It proposes the entities that the asker's words name, that name it, that read like it, and their answers."""

    name = "words"
    features = tuple(f"words_{name}" for name in columns.NAMES)
    shortlist_width = columns.SHORTLIST_WIDTH
    table = "word_lists"

    def __init__(self, context: SignalContext) -> None:
        super().__init__(context)
        self._attributes, entities = attributes_of(context.index), context.index.entities
        self._index, self._found = self._attributes.words, context.walker.workspace.memory(_new_found)
        marks, self._row = np.zeros(columns.TRIGRAMS, np.uint8), np.zeros(len(self.features), np.float32)
        self._spelling = Spelling(packed(entities.labels.array), packed(entities.names.array), marks)

    def propose(self, query: Query) -> None:
        _propose(self.graph, self._index, self._found, self.candidates.slots, query)

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        add_word_scores(self._index, self._found, self.candidates.entities, weights, self._row, scores)

    def fill(self, query: Query, places: Ints) -> Floats:
        features, entities = np.zeros((len(places), len(self.features)), np.float32), self.candidates.entities
        write_word_features(self.graph, self._index, self._spelling, self._found, query, entities, places, features)
        return features

    def sampling_weights(self) -> Floats:
        scores = np.zeros(len(self.candidates), np.float32)
        add_word_scores(self._index, self._found, self.candidates.entities, ROUGH_WEIGHTS, self._row, scores)
        return scores

    @cached_property
    def _confidences(self) -> Floats:
        """For each of `SHOWN`: how often it marks a fact's own answer, among that and some others of the relation."""
        facts, bag = sample_pairs(self.graph, self.context.edge_type, SAMPLED_FACTS), new_bag()
        right, wrong = (
            (pair_columns(self._index, bag, *pairs)[:, SHOWN] >= LEAST_SHOWN)[pairs.askers != pairs.answers].sum(axis=0)
            for pairs in (facts, mismatched(facts, RIVALS))
        )
        return right / (right + wrong + 2)

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        features, reasons = self.fill(query, places), []
        effects = features[:, : len(weights)] * weights
        for place, own, effect in zip(places.tolist(), features, effects, strict=True):
            fact = Edge(query.entity, query.edge_type, int(self.candidates.entities[place]))
            found = vote_reason(self._attributes, self._found.of_similar, fact, place, effect[VOTE_COLUMNS].sum())
            if (shown := own[SHOWN] >= LEAST_SHOWN).any():
                best = int(np.argmax(np.where(shown, self._confidences, -1)))
                describe = partial(self._describe, fact, int(SHOWN[best]))
                found.append(Reason(float(self._confidences[best]), describe, (), effect[WEIGHED_AS[best]].sum()))
            reasons.append(found)
        return reasons

    def _describe(self, fact: Edge, column: int, wording: Wording) -> str:
        naming, named = (fact.target, fact.source) if column == columns.TEXT_NAMES else (fact.source, fact.target)
        if column in (columns.NAMED, columns.TEXT_NAMES) and (found := mention(self._attributes, naming, named)):
            ends = wording.entity(naming), "names" if found.together else "has the words of", wording.entity(named)
            return f"{' '.join(ends)}: its {found.attribute} says {found.quote}"
        return f"the names {wording.entity(fact.source)} and {wording.entity(fact.target)} share their rarer words"
