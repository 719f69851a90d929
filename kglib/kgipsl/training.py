"""Trains the joint stage in two Spark jobs: one mines and asks, relation by relation, and one learns from that."""

from typing import NamedTuple

import numpy as np
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from kglib.arrays import Floats, Ints
from kglib.columns import PARTS
from kglib.graph.sampling import allot
from kglib.graph.splits import Fold
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.io.readers.sources import Source, read_triples
from kglib.kgipsl.belief import fit_belief
from kglib.kgipsl.examples import DRAWN, GIVEN, TRUE, Share, Verdicts, relation_examples
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.metropolis import both_ways, sample_around
from kglib.kgipsl.mining import functional_rules, link_rules, path_rules
from kglib.kgipsl.program import MinedRule, Program, Thresholds
from kglib.kgipsl.stage import PROGRAM, PROGRAM_TEXT
from kglib.kgipsl.thresholds import VERDICTS, fit_thresholds
from kglib.kgipsl.weights import weights_of
from kglib.kgipsl.world import World
from kglib.ranking.gaps import asking_edge_type
from kglib.ranking.stored import ModelView, StoredModel
from kglib.settings import Settings
from kglib.spark.progress import log, stage
from kglib.spark.tasks import gather, pack, task_count

NEGATIVES = "negatives.json"  # in the graph's folder
MOST_NEGATIVES = 20_000
FACTS_PER_GAP = 3  # a small graph has few gaps worth asking
RELATION_OVERHEAD = 10  # mining a relation costs about as much as this many queries


class Findings(NamedTuple):
    rules: list[MinedRule]
    candidates: Facts
    priors: Floats
    verdicts: Verdicts


def read_negatives(spark: SparkSession, source: Source, settings: Settings, scratch: Location) -> list[list[str]]:
    """Triples that the user knows to be false; of very many, a sample."""
    facts = read_triples(spark, source, settings.input.without_layout(), scratch).facts.select(*PARTS).distinct()
    return [list(row) for row in facts.orderBy(F.xxhash64(F.lit(settings.seed), *PARTS)).take(MOST_NEGATIVES)]


def learn_joint(spark: SparkSession, graph: StoredGraph, model: StoredModel, held: Ints, settings: Settings) -> None:
    """Write the program into the model's folder. `held` counts the held-out facts by fold and relation."""
    if not settings.joint.enabled:
        return
    view, usable = model.view(spark, graph.view(spark, training=True), settings), held[: Fold.GATE].sum(axis=0)
    shares = _shares(graph, usable, settings)
    costs = [share.queries + 3 * share.facts + 2 * len(share.negatives) + RELATION_OVERHEAD for share in shares]
    held_share = float(max(usable.sum(), 1) / max(graph.sizes.sum() - held.sum(), 1))
    with stage(spark, "learn joint rules"):
        groups = pack(range(len(shares)), costs, task_count(spark, sum(costs)))
        found = gather(spark, groups, lambda relation: survey(view, settings, relation, shares[relation]))
        [program] = gather(spark, [[0]], lambda _: learn_program(view, settings, found, held_share))
    if any(share.negatives for share in shares):
        used = sum(int((part.verdicts.kinds == GIVEN).sum()) for part in found)
        log.info("The thresholds use %d negatives; any others name something unknown, or are facts.", used)
    (model.folder / PROGRAM).write_json(program.to_json())
    (model.folder / PROGRAM_TEXT).write_bytes(program.text(settings.joint.rules).encode())


def _shares(graph: StoredGraph, usable: Ints, settings: Settings) -> list[Share]:
    limits, sizes = settings.joint.learning, graph.sizes
    queries = np.rint(allot(sizes, min(limits.queries, sizes.sum() / FACTS_PER_GAP), 0.5)).astype(int).tolist()
    facts = usable if usable.sum() <= limits.facts else np.minimum(usable, np.ceil(allot(usable, limits.facts, 0.5)))
    negatives: dict[str, list[tuple[str, str]]] = {name: [] for name in graph.relations["name"].to_pylist()}
    for head, relation, tail in (graph.folder / NEGATIVES).read_json() if (graph.folder / NEGATIVES).exists() else ():
        negatives.get(relation, []).append((head, tail))
    return list(map(Share, queries, facts.astype(int).tolist(), negatives.values()))


def survey(view: ModelView, settings: Settings, relation: int, share: Share) -> Findings:
    scorer, index = view.scorer, view.scorer.index
    rules = [*functional_rules(index, relation), *link_rules(index, relation, settings.seed)]
    if own := scorer.models.get(edge_type := asking_edge_type(index.graph, relation)):
        rules += path_rules(index, edge_type, own, settings.joint.learning.path_rules)
    return Findings(rules, *relation_examples(scorer, relation, share))


def learn_program(view: ModelView, settings: Settings, found: list[Findings], held_share: float) -> Program:
    from kglib.kgipsl.learning import Learner  # only one task needs the solver

    index, missing_share, sample = view.graph.open(), view.shared.calibration.missing_share, None
    candidates, priors = Facts.join(part.candidates for part in found), np.concatenate([part.priors for part in found])
    if settings.joint.sampling.enabled:
        seeds = np.append(candidates.heads, candidates.tails)
        sample = both_ways(index.graph, sample_around(weights_of(index), seeds, settings.joint.sampling, settings.seed))
    learner = Learner(
        new_world=lambda: World(index, candidates, priors, sample),
        missing_share=missing_share,
        held_share=held_share,
        max_rows=settings.joint.max_rows,
        psl=settings.psl,
        seed=settings.seed,
    )
    rules, gaps = learner.learn([rule for part in found for rule in part.rules])
    verdicts = Verdicts(*map(np.concatenate, zip(*(part.verdicts for part in found), strict=True)))
    drawn = verdicts.kinds != GIVEN
    belief = fit_belief(verdicts.features[drawn], verdicts.kinds[drawn] == TRUE, verdicts.weights[drawn])
    thresholds = _verdict_thresholds(verdicts, index.relations.names.array.to_pylist())
    return Program(rules, gaps, thresholds, missing_share, belief.tolist())


def _verdict_thresholds(verdicts: Verdicts, names: list[str]) -> Thresholds:
    """Right and wrong facts weigh the same in all. Drawn negatives stand in only if the user gave none."""
    true, false = verdicts.kinds == TRUE, verdicts.kinds == (GIVEN if (verdicts.kinds == GIVEN).any() else DRAWN)
    totals = [max(verdicts.weights[kind].sum(), 1) for kind in (true, false)]
    weights, used = verdicts.weights * true.sum() / np.where(true, *totals), true | false
    return fit_thresholds(
        VERDICTS, verdicts.probabilities[used], true[used], weights[used], verdicts.relations[used], names
    )
