"""Lists predictions once they have been judged together: rules add some, and change their ranks."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Floats, Ints
from kglib.kgipsl.facts import asking_edge_types, places_in_groups
from kglib.kgipsl.world import World
from kglib.ranking.evidence import SEPARATOR
from kglib.ranking.model import KNOTS, LEAST_PROBABLE
from kglib.ranking.settings import PredictSettings
from kglib.ranking.stored import ModelView

if TYPE_CHECKING:
    from kglib.kgipsl.tasks import Judgement


def with_reasons(reasons: Sequence[list[str]], evidence: Sequence[str]) -> pa.Array:
    pairs = zip(reasons, evidence, strict=True)
    return pa.array([SEPARATOR.join([*first, rest] if rest else first) for first, rest in pairs], pa.string())


def list_predictions(rows: pa.Table, atoms: Ints, judged: "Judgement", model: ModelView, gaps: bool) -> dict[str, Any]:
    """`atoms` has the atom of each row. A moved answer gets the score that its new probability stands for."""
    world, settings = judged.world, model.settings.predict
    edge_types = 2 * world.atoms.relations[atoms] + pc.equal(rows["missing"], "head").to_numpy()
    added, added_edge_types = _derived(world) if gaps else _raised(judged, atoms, edge_types)
    atoms, edge_types = np.append(atoms, added), np.append(edge_types, added_edge_types)
    facts, values, priors = world.atoms.take(atoms), judged.values[atoms], world.priors[atoms]
    before = np.append(rows["probability"].to_numpy(), np.maximum(world.priors[added], LEAST_PROBABLE))
    moved = (values != priors) | (np.arange(len(atoms)) >= len(rows))
    earlier = np.append(rows["score"].to_numpy(), np.full(len(added), -np.inf))
    probabilities, scores = np.where(moved, values, before), np.where(moved, _scores_for(values, model), earlier)
    entities, answers = facts.ends(edge_types)
    accepted = judged.accepted[atoms]
    kept = np.arange(len(atoms))
    if gaps:
        kept = kept[
            ((np.maximum(probabilities, before) >= settings.min_probability) | accepted)
            & _chosen(world, facts.relations, settings)
        ]
        kept = kept[(kept < len(rows)) | (probabilities[kept] > LEAST_PROBABLE) | accepted[kept]]
    ranks = 1 + places_in_groups((edge_types << 32 | entities)[kept], -scores[kept], -earlier[kept], answers[kept])
    # A fact that a hard rule requires is listed, however many its query has.
    listed = (ranks <= settings.top) | (accepted[kept] & gaps)
    kept, ranks = kept[listed], ranks[listed]
    evidence = [*rows["evidence"].to_pylist(), *[""] * len(added)]
    numbers, places = np.unique(facts.relations[kept], return_inverse=True)
    return {
        "head": world.index.entities.names.take(facts.heads[kept]),
        "relation": pa.array([world.relation_name(number) for number in numbers], pa.string()).take(places),
        "tail": world.index.entities.names.take(facts.tails[kept]),
        "score": scores[kept],
        "probability": probabilities[kept],
        "evidence": with_reasons(
            [judged.reasons.get(atom, []) for atom in atoms[kept]], [evidence[row] for row in kept]
        ),
        "missing": pa.array(["tail", "head"]).take(edge_types[kept] & 1),
        "rank": ranks.astype(np.int32),
        "accepted": accepted[kept],
        "probability_before": before[kept],
    }


def _derived(world: World) -> tuple[Ints, Ints]:
    atoms = np.arange(world.candidates, world.atoms.size)
    return atoms, asking_edge_types(world.graph, world.atoms.relations[atoms])


def _raised(judged: "Judgement", atoms: Ints, edge_types: Ints) -> tuple[Ints, Ints]:
    """The raised atoms that answer a query which did not list them, each with that query's edge type."""
    world = judged.world
    raised = np.flatnonzero(judged.values > np.maximum(world.priors, LEAST_PROBABLE)).repeat(2)
    sides = 2 * world.atoms.relations[raised] + np.arange(len(raised)) % 2

    def queries(atoms: Ints, edge_types: Ints) -> Ints:
        return edge_types << 32 | world.atoms.take(atoms).ends(edge_types)[0]

    asked = np.isin(queries(raised, sides), queries(atoms, edge_types))
    fresh = asked & ~np.isin(2 * raised + sides % 2, 2 * atoms + edge_types % 2)
    return raised[fresh], sides[fresh]


def _scores_for(probabilities: Floats, model: ModelView) -> Floats:
    calibration = model.shared.calibration
    strengths = np.interp(np.log(probabilities / calibration.missing_share), calibration.log_odds, KNOTS)
    return strengths if model.settings.ranker.enabled else np.exp(strengths)


def _chosen(world: World, relations: Ints, settings: PredictSettings) -> Flags:
    """By `predict.include` and `predict.exclude`."""

    def matches(name: str, patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns)

    numbers, places = np.unique(relations, return_inverse=True)
    names = map(world.relation_name, numbers)
    wanted = [matches(name, settings.include or "*") and not matches(name, settings.exclude) for name in names]
    return np.array(wanted, np.bool_)[places]
