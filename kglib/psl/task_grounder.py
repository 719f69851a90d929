"""Grounds a model's rules on the atoms that one task holds."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Floats, Ints
from kglib.psl.atom_index import OBSERVED, UNLISTED, AtomTable
from kglib.psl.atoms import Shard
from kglib.psl.ground_rules import GroundRules, take
from kglib.psl.instances import SLACK, Instances, instantiate
from kglib.psl.join import CHUNK_ROWS, Bindings, Goal, Join
from kglib.psl.predicates import arguments_of, text_hashes
from kglib.psl.rules import Atom, Constant, Form, Term, format_atom
from kglib.psl.splitting import Split

TASK_BITS = 40  # a ground rule's key is its task's number, followed by this many bits
BROKEN_BY = 1e-6  # observed values that miss a hard rule by less are taken to meet it


class Batch(NamedTuple):
    """Some ground rules of one rule that values can break. Their atoms are positions in `TaskGrounder.ids`."""

    rule: int
    rows: GroundRules
    keys: Ints  # [rows]: the same whenever the task runs
    bindings: Bindings
    kept: Ints  # [rows]: the row of the bindings


class Tally:
    """What became of the ground rules of each rule."""

    def __init__(self, rules: int) -> None:
        self.kept = np.zeros(rules, np.int64)
        self.broken = np.zeros(rules, np.int64)  # by the observations alone, if the rule is hard
        self.lacking = np.zeros(rules, np.int64)  # in need of an unlisted atom of a predicate with targets
        self.examples: dict[int, str] = {}  # of such an atom


class TaskGrounder:
    """The result depends on the task's atoms alone, and not on the order in which they arrived."""

    def __init__(self, split: Split, task: int, shards: Sequence[Shard]) -> None:
        self._split, self._task, self.tally = split, task, Tally(len(split.rules))
        written = [constant.text for rule in split.rules for form in rule.forms for constant in form.constants]
        columns = [chunk for shard in shards for column in arguments_of(shard.rows) for chunk in column.chunks]
        encoded = pa.chunked_array([*columns, pa.array(written, pa.string())]).combine_chunks().dictionary_encode()
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        self.texts = encoded.dictionary.take(order)  # a constant's code is its position here
        sizes = [len(shard.rows) * len(arguments_of(shard.rows)) for shard in shards]
        *codes, written_codes = np.split(np.argsort(order)[encoded.indices.to_numpy()], np.cumsum(sizes, dtype=int))
        self._codes = dict(zip(map(Constant, written), written_codes.tolist(), strict=True))
        self._own = np.flatnonzero(text_hashes(self.texts) % split.tasks == task) if split.tasks > 1 else None
        self.tables: dict[str, AtomTable] = {}
        self.ids: Ints = np.zeros(0, np.int64)  # of all atoms, predicate after predicate
        self.first_atom: dict[str, int] = {}
        for name in split.signatures:
            self._add_table(name, [pair for pair in zip(shards, codes, strict=True) if pair[0].predicate == name])

    def estimates(self) -> Floats:
        """For each rule, about how many rows its largest join yields."""
        rules = self._split.rules
        return np.array([sum(max(self._estimate(form)) for form in rule.forms) for rule in rules], float)

    def batches(self, missing_targets: str) -> Iterator[Batch]:
        """All ground rules, a chunk at a time. They are counted in `tally`."""
        for number, rule in enumerate(self._split.rules):
            for form in rule.forms:
                join, domains = self._join_of(form), self._domains_of(form)
                if any(atom.summed for atom in form.atoms):  # a chunk holds its sums' terms too
                    rows, *terms = self._estimate(form)
                    join.chunk_rows = max(1, int(CHUNK_ROWS * rows / max(rows, *terms, 1)))
                for bindings in join.extend(self._start_of(form), self._goals_of(form)):
                    instances = instantiate(form, bindings, self.tables, join, domains)
                    first_key = (self._task << TASK_BITS) + self.tally.kept.sum()
                    rows_kept, kept = self._breakable(number, form, instances, missing_targets)
                    if len(kept):
                        yield Batch(number, rows_kept, first_key + np.arange(len(kept)), bindings, kept)

    def _add_table(self, name: str, parts: list[tuple[Shard, Ints]]) -> None:
        arity = len(self._split.signatures[name].columns)
        arguments = np.hstack([np.zeros((arity, 0), np.int64), *(codes.reshape(arity, -1) for _, codes in parts)])
        order = np.lexsort(arguments[::-1])
        ids = np.concatenate([np.zeros(0, np.int64), *(shard.rows["id"].to_numpy() for shard, _ in parts)])[order]
        values = np.concatenate([np.zeros(0), *(shard.rows["value"].to_numpy() for shard, _ in parts)])[order]
        targets = np.where(ids >= 0, len(self.ids) + np.arange(len(ids)), OBSERVED)
        self.tables[name], self.first_atom[name] = AtomTable(arguments[:, order], targets, values), len(self.ids)
        self.ids = np.append(self.ids, ids)

    def _join_of(self, form: Form) -> Join:
        """A variable is an integer if it stands for an integer argument."""
        integers: set[Term] = {term for term in form.constants if re.fullmatch(r"-?\d{1,18}", term.text, re.ASCII)}
        for atom in (summand.atom for summand in form.summands if summand.binds):
            places = zip(atom.terms, self._split.signatures[atom.predicate].integers, strict=True)
            integers.update(term for term, integer in places if integer and not isinstance(term, Constant))
        return Join(self.texts, form.conditions, integers)

    def _constants_of(self, form: Form) -> Bindings:
        return Bindings.of({constant: self._codes[constant] for constant in form.constants})

    def _start_of(self, form: Form) -> Bindings:
        """The rule's constants and, if there are several tasks, this one's values of the split variable."""
        start, variable = self._constants_of(form), self._split.variable_of(form)
        if self._own is None:
            return start
        if variable is None:
            return start.take(np.array([self._task == 0]))
        return Goal((variable,), AtomTable(self._own[None])).expand(start)

    def _goals_of(self, form: Form) -> list[Goal]:
        """A sum needs one listed atom, and a clause needs a body that can be true."""
        goals = []
        for atom in (summand.atom for summand in form.summands if summand.binds):
            table = self.tables[atom.predicate].possible if form.logical else self.tables[atom.predicate]
            places = [place for place, term in enumerate(atom.terms) if term == atom.arguments[place]]
            goals.append(Goal(tuple(atom.terms[at] for at in places), table.project(places) if atom.summed else table))
        return goals

    def _domains_of(self, form: Form) -> dict[Atom, list[Goal]]:
        """What each sum runs over: its listed atoms, or every constant that the predicate has in the summed places."""
        domains = {}
        for atom in (summand.atom for summand in form.summands if summand.atom.summed):
            domains[atom] = [Goal(atom.terms, self.tables[atom.predicate])]
            if self._split.counts_unlisted(form, atom):
                listed = domains[atom][0].expand(self._constants_of(form)).columns
                summed = [term for term in atom.terms if term not in atom.arguments]
                domains[atom] = [Goal((term,), AtomTable(np.unique(listed[term])[None])) for term in summed]
        return domains

    def _estimate(self, form: Form) -> list[float]:
        """The rows of the form's join, and then the terms of each of its sums."""
        join, start, goals = self._join_of(form), self._start_of(form), self._goals_of(form)
        return [join.estimate(start, goals + more) for more in ([], *self._domains_of(form).values())]

    def _breakable(self, rule: int, form: Form, instances: Instances, missing_targets: str) -> tuple[GroundRules, Ints]:
        """The ground rules that have a target and that some values would break, and their rows."""
        merged, constants = instances.merged(len(self.ids)), instances.constants
        worst, has_target = constants + merged.most, np.diff(merged.starts) > 0
        breach = np.where(has_target, np.inf, abs(worst)) if form.equality else worst
        breakable = np.isfinite(constants) & (breach > SLACK)
        if missing_targets != "false":
            breakable &= ~self._lacking(rule, form, instances, breakable)
        if self._split.rules[rule].weight is None:
            self.tally.broken[rule] += (breakable & ~has_target & (breach > BROKEN_BY)).sum()
        kept = np.flatnonzero(breakable & has_target)
        self.tally.kept[rule] += len(kept)
        rows = GroundRules(merged.starts, merged.targets, merged.coefficients, constants, np.full(len(constants), rule))
        return take(rows.typed(), kept), kept

    def _lacking(self, rule: int, form: Form, instances: Instances, breakable: Flags) -> Flags:
        lacking = np.zeros(len(breakable), np.bool_)
        for summand, terms in zip(form.summands, instances.terms, strict=True):
            signature = self._split.signatures[summand.atom.predicate]
            if signature.open and not summand.binds:
                unlisted = breakable & (terms.targets == UNLISTED)
                if unlisted.any():
                    texts = [self.texts[column[unlisted.argmax()]].as_py() for column in terms.arguments]
                    self.tally.examples.setdefault(rule, format_atom(signature.name, texts))
                lacking |= unlisted
        self.tally.lacking[rule] += lacking.sum()
        return lacking
