"""What every signal is: it names its features, may propose candidates, fills its columns, and explains itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import NO_EDGES, Query
from kglib.graph.index import Index
from kglib.graph.wording import Edge, Wording
from kglib.hiri.model import PathModel
from kglib.hiri.walker import Walker

STRONG = 0.15  # the least confidence of a reason that is shown without a warning
SHORTER_IS_BETTER = 0.8  # the factor on a reason's merit as evidence, for each of its steps


@dataclass(frozen=True)
class SignalContext:
    """What a signal may use to serve one edge type."""

    index: Index
    edge_type: int
    walker: Walker  # with the candidates and the workspace
    paths: PathModel
    path_weights: Floats  # float32 [paths]: the shortlist's weights on the fourth roots of the walk probabilities
    shape: Floats  # by `statistics.SHAPE_NAMES`, as it was in training


class Reason(NamedTuple):
    """Something that speaks for a candidate. The strongest few of all signals become its evidence."""

    confidence: float  # how often such a reason is right, from 0 to 1
    describe: Callable[[Wording], str]  # one sentence that names both ends of the fact
    edges: tuple[Edge, ...] = ()  # the stored facts that it cites, from the query's entity on
    effect: float = 1.0  # what it added to the candidate's score, if the signal can tell
    length: int = 2  # the steps that a reader must follow


class Signal(ABC):
    """One kind of evidence, made ready for one edge type. It must treat a query's hidden edges as absent."""

    name: ClassVar[str]
    features: ClassVar[tuple[str, ...]]
    """The re-ranker's inputs from this signal. No two signals share a name."""
    shortlist_width: ClassVar[int] = 0
    """How many of the first features the shortlist weighs too. Those are computed for every candidate."""
    table: ClassVar[str | None] = None
    """The table of attributes that it reads. A model of a graph without that table does not have the signal."""

    def __init__(self, context: SignalContext) -> None:
        self.context, self.graph, self.candidates = context, context.index.graph, context.walker.candidates

    def propose(self, query: Query) -> None:  # noqa: B027 (optional)
        """Start on a query, and add any entities to `self.candidates`."""

    @abstractmethod
    def fill(self, query: Query, places: Ints) -> Floats:
        """float32 [places, len(features)]: the features of some distinct candidates."""

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        """Add the signal's part of the shortlist's score to each candidate's. Override it only for speed."""
        if self.shortlist_width:
            scores += self.fill(query, self.candidates.places)[:, : self.shortlist_width] @ weights

    def sampling_weights(self) -> Floats | float:
        """A rough score of each candidate before anything is learned, so that training meets the hard wrong ones."""
        return 0.0

    def favourites(self) -> Ints:
        """The places of candidates that the re-ranker should see even if the shortlist passes them over."""
        return NO_EDGES

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        """The reasons for each of some distinct candidates. `weights` are those of `add_scores`."""
        return [[] for _ in places]


def ready_signal(signal: type[Signal], context: SignalContext) -> Signal:
    """The signal for one edge type. If a newer graph lacks its table, a stand-in whose features are all 0."""
    if signal.table is None or signal.table in context.index.files.attributes:
        return signal(context)
    return _stand_in(signal)(context)


@cache
def _stand_in(signal: type[Signal]) -> type[Signal]:
    class StandIn(Signal):
        name, features = signal.name, signal.features
        shortlist_width = signal.shortlist_width

        def fill(self, query: Query, places: Ints) -> Floats:
            return np.zeros((len(places), len(self.features)), np.float32)

    return StandIn
