"""Says which rules moved a fact, and finds the facts that rules only restate."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from scipy import sparse

from kglib.arrays import Flags
from kglib.columns import PARTS
from kglib.graph.edge_types import forward
from kglib.graph.wording import LONGEST_TEXT, chain_text, shorten
from kglib.kgipsl.accepting import Accepted
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import places_in_groups
from kglib.kgipsl.grounding import Grounding
from kglib.kgipsl.inference import Inferred
from kglib.psl.atom_index import OBSERVED
from kglib.ranking.evidence import SEPARATOR, Item

MOST_RULES = 2
MOST_FACTS = 3
# A text that is too long is written again with shorter names, and with fewer of its facts.
BREVITIES = ((None, 3), (24, 3), (24, 2), (24, 1), (16, 1))


class RuleExplainer:
    """Writes the evidence items of one inference."""

    def __init__(self, store: FactStore, grounding: Grounding, inferred: Inferred) -> None:
        self._store, self._grounding, self._inferred = store, grounding, inferred
        self._label = lru_cache(4096)(store.index.entities.readable)

    def reasons(self, accepted: Accepted, wanted: Flags) -> dict[int, list[Item]]:
        """For each wanted target that rules have overruled or moved, one item a clause, the strongest first."""
        grounding, (values, duals) = self._grounding, self._inferred
        overruled = np.flatnonzero(wanted & (accepted.causes >= 0)).tolist()
        causes = [(at, accepted.causes[at], "required" if accepted.flags[at] else "ruled out") for at in overruled]
        moves, terms = np.sign(values - self._store.priors) * wanted, sparse.coo_array(grounding.matrix)
        pushes = -duals[terms.row] * terms.data * moves[terms.col]
        acting = np.flatnonzero(pushes > 0)
        acting = acting[places_in_groups(terms.col[acting], -pushes[acting]) < MOST_RULES]
        for term in acting[np.argsort(-pushes[acting], kind="stable")].tolist():
            target = int(terms.col[term])
            causes.append((target, terms.row[term], "raised" if moves[target] > 0 else "lowered"))
        found: dict[int, dict[int, Item]] = {}
        for target, row, verb in causes:
            if grounding.owners[row] not in found.setdefault(target, {}):
                found[target][grounding.owners[row]] = self._item(target, row, verb)
        return {target: list(items.values()) for target, items in found.items()}

    def _item(self, target: int, row: int, verb: str) -> Item:
        """Its steps are the likeliest other facts of the ground rule. The text cites those for which it has room."""
        store, terms = self._store, self._grounding.terms
        others = [term for term in range(*np.searchsorted(terms.rows, [row, row + 1])) if terms.targets[term] != target]
        cited = sorted(sorted(others, key=self._value, reverse=True)[:MOST_FACTS])
        clause = self._grounding.clauses[self._grounding.owners[row]]
        ends = store.targets.heads[target], store.targets.tails[target]
        for limit, count in BREVITIES:
            title = clause.title
            for relation in sorted(clause.relations, key=lambda name: (-len(name), name)):
                title = title.replace(relation, shorten(relation, limit))
            head, tail = (shorten(self._label(end), limit) for end in ends)
            facts = " and ".join(self._fact_text(term, limit) for term in cited[:count])
            ending = f", for {head} and {tail}, given {facts}" if facts else f", for {head} and {tail}"
            if len(opening := f"{verb} by {title}") + len(ending) <= LONGEST_TEXT:
                break
        else:
            opening = f"{opening[: LONGEST_TEXT - len(ending) - 1]}…"
        names, relations = store.index.entities.names, store.relation_names
        steps = [(names[terms.heads[at]], relations[terms.relations[at]], names[terms.tails[at]]) for at in cited]
        return {"signal": "rule", "text": opening + ending, "steps": [dict(zip(PARTS, s, strict=True)) for s in steps]}

    def _value(self, term: int) -> float:
        terms = self._grounding.terms
        return self._inferred.values[terms.targets[term]] if terms.targets[term] >= 0 else terms.values[term]

    def _fact_text(self, term: int, limit: int | None) -> str:
        terms, relations = self._grounding.terms, self._store.index.relations
        number, ends = terms.relations[term], [self._label(terms.heads[term]), self._label(terms.tails[term])]
        relation = relations.readable(number) if number < len(relations) else self._store.relation_names[number]
        status = "stored" if terms.targets[term] == OBSERVED else f"{self._value(term):.0%}"
        text = chain_text([shorten(end, limit) for end in ends], [shorten(relation, limit)], [forward(number)])
        return f"{text} ({status})"


def with_reasons(rows: pa.Table, reasons: list[list[Item]]) -> dict[str, pa.Array]:
    """The columns `evidence` and `evidence_items`, with each row's reasons in front."""
    explained = np.array([bool(items) for items in reasons], np.bool_)
    texts, items = [], []
    for first, row in zip(filter(None, reasons), rows.filter(explained).to_pylist(), strict=True):
        rest = [row["evidence"]] if row["evidence"] else []
        texts.append(SEPARATOR.join([item["text"] for item in first] + rest))
        items.append(first + (row["evidence_items"] or []))
    # Only the explained rows pass through Python: their new cells follow the old column, and are taken from there.
    places = np.where(explained, len(rows) + np.cumsum(explained) - 1, np.arange(len(rows)))
    return {
        name: pa.chunked_array([*rows[name].chunks, pa.array(cells, rows[name].type)]).take(places)
        for name, cells in (("evidence", texts), ("evidence_items", items))
    }


def restated(grounding: Grounding) -> Flags:
    """The targets that symmetric, inverse or transitive rules conclude from stored facts alone."""
    terms = grounding.terms
    terms = terms.take(np.isin(terms.rows, grounding.rows_of([clause.restates for clause in grounding.clauses])))
    premises = terms.take((terms.coefficients > 0) & (terms.targets >= 0))
    conclusions = terms.take((terms.coefficients < 0) & (terms.targets >= 0))
    flags = np.zeros(grounding.matrix.shape[1], np.bool_)
    while True:
        open_rows = premises.rows[~flags[premises.targets]]
        reached = conclusions.targets[~np.isin(conclusions.rows, open_rows)]
        if flags[reached].all():
            return flags
        flags[reached] = True
