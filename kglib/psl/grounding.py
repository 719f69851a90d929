"""Grounding: rules and data in, chunks of ground rules out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kglib.errors import InputError, LimitError, RuleError
from kglib.psl.atoms import Atoms, Shard, index_atoms
from kglib.psl.chunks import Chunk, memory_capacity
from kglib.psl.parser import parse_rules
from kglib.psl.parts import Parts
from kglib.psl.predicates import Predicate, Signature
from kglib.psl.rules import Rule, check_rules
from kglib.psl.settings import PslSettings
from kglib.psl.splitting import Split
from kglib.psl.task_grounder import Tally, TaskGrounder
from kglib.spark.cores import planned_cores
from kglib.spark.engine import Session, running, started
from kglib.spark.progress import log

LEAST_TASK_ROWS, MOST_TASK_ROWS = 500_000, 10_000_000


@dataclass(frozen=True)
class Grounding:
    """A grounded model. It can be solved many times, with any weights."""

    rules: list[Rule]
    settings: PslSettings
    atoms: Atoms
    split: Split
    chunks: Parts
    counts: list[int]
    """How many ground rules each rule has, without those that no values can break."""
    broken_by_data: list[int]
    """How many ground rules of each hard rule the observations alone break; inference leaves them out."""


def ground(
    rules: str | Iterable[Rule],
    predicates: Iterable[Predicate],
    settings: PslSettings | None = None,
    session: Session = None,
) -> Grounding:
    """Join each rule's body over the data: on Spark if a table is a DataFrame, else in this process.

    With a `session`, a model whose ground rules would not fit in this process moves to Spark.
    """
    rules = parse_rules(rules) if isinstance(rules, str) else list(rules)
    predicates, settings = list(predicates), settings or PslSettings()
    if not rules:
        raise RuleError("The model has no rules; give at least one.")
    signatures = {predicate.name.upper(): Signature.of(predicate) for predicate in predicates}
    if len(signatures) < len(predicates):
        raise InputError("Two predicates have one name, as letter case does not count; give each predicate once.")
    arities = {name: len(signature.columns) for name, signature in signatures.items()}
    check_rules(rules, arities, [name for name, signature in signatures.items() if signature.open])
    atoms = index_atoms(predicates, signatures, running(session))
    sizes = {name: counts["atoms"] for name, counts in atoms.counts.items()}
    split = Split(rules, signatures, sizes, atoms.shard_count, settings.broadcast_atoms)
    rows = _estimate_rows(atoms, split, settings.max_ground_rules)
    if atoms.shards.spark is None and rows > memory_capacity() and (spark := started(session)):
        atoms = replace(atoms, shards=atoms.shards.moved_to(spark))
    if spark := atoms.shards.spark:
        tasks = max(min(planned_cores(spark), int(rows / LEAST_TASK_ROWS)), math.ceil(rows / MOST_TASK_ROWS))
        split = replace(split, tasks=max(tasks, atoms.shard_count))
    shares = atoms.shards.flat_map(split.route).shuffle(split.tasks)
    grounded = shares.map_tasks(partial(_ground_task, split, settings)).keep()
    counts, broken = _check_tallies(grounded.of_type(Tally).collect(), rules, settings)
    return Grounding(rules, settings, atoms, split, grounded.of_type(Chunk), counts, broken)


def _estimate_rows(atoms: Atoms, split: Split, most: int) -> float:
    """About how many rows all joins will yield. A rule of more than `most` is refused."""
    shares = atoms.shards.flat_map(split.route).shuffle(split.tasks)
    by_task = shares.map_tasks(lambda task, shards: [TaskGrounder(split, task, shards).estimates()]).collect()
    sizes = np.sum([np.zeros(len(split.rules)), *by_task], axis=0)
    if sizes.max() > most:
        raise LimitError(
            f"The rule {split.rules[sizes.argmax()].description} would join about {float(f'{sizes.max():.2g}'):,.0f} "
            f"rows, over the limit of {most:,}; narrow its body with a blocking predicate, or allow it with the "
            "setting psl.max_ground_rules."
        )
    return float(sizes.sum())


def _ground_task(split: Split, settings: PslSettings, task: int, shards: list[Shard]) -> Iterator[Chunk | Tally]:
    grounder = TaskGrounder(split, task, shards)
    for batch in grounder.batches(settings.missing_targets):
        yield Chunk.of(batch.rows, grounder.ids, batch.keys)
    yield grounder.tally


def _check_tallies(tallies: list[Tally], rules: list[Rule], settings: PslSettings) -> tuple[list[int], list[int]]:
    """Returns each rule's ground rules, and those that the observations alone break."""
    counts, broken = [], []
    for number, rule in enumerate(rules):
        lacking = sum(tally.lacking[number] for tally in tallies)
        if lacking and settings.missing_targets == "error":
            example = min(tally.examples[number] for tally in tallies if tally.lacking[number])
            raise RuleError(
                f"The rule {rule.description} needs {example}, which is neither observed nor a target ({lacking:,} "
                "ground rule(s) lack an atom); list it, or set psl.missing_targets to skip or false."
            )
        counts.append(int(sum(tally.kept[number] for tally in tallies)))
        broken.append(int(sum(tally.broken[number] for tally in tallies)))
        if broken[-1]:
            log.warning("The observations alone break the hard rule %s %d time(s).", rule.description, broken[-1])
    return counts, broken
