"""Plants errors in a table of facts. It shares no code with the generator from which the error detector learns."""

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process

from benchmarks.splits import PARTS, among

SPARE = 4  # facts drawn for each error that is wanted, since some changes give a true fact
OTHER_END = {"head": "tail", "tail": "head"}


def _pick(rows, table, on, column, random):
    """For each row, `column` of a random row of `table` that agrees with it in the columns `on`."""
    table = table.sort_values(on, ignore_index=True)
    groups = table.reset_index().groupby(on)["index"].agg(["min", "size"])
    found = rows[on].join(groups, on=on)
    return table[column].to_numpy()[found["min"] + random.integers(found["size"])]


def _at_either_end(facts, change):
    return pd.concat(
        [facts[side::2].assign(**{end: change(facts[side::2], end)}) for side, end in enumerate(OTHER_END)]
    )


def similar_entity(facts, graph, labels, random):
    """An end becomes another entity with which it shares a neighbour, under the same relation."""
    backward = graph.rename(columns=OTHER_END)
    edges = pd.concat([graph.assign(backward=False), backward.assign(backward=True)])

    def change(part, end):
        start = pd.DataFrame({"head": part[end].to_numpy()})
        step = edges.iloc[_pick(start, edges.assign(row=np.arange(len(edges))), ["head"], "row", random)]
        return _pick(step.reset_index(drop=True), edges, ["relation", "backward", "tail"], "head", random)

    return _at_either_end(facts, change)


def similar_name(facts, graph, labels, random):
    """An end becomes the entity whose label, or else name, is spelt most like its own."""
    entities = pd.Series(pd.unique(graph[["head", "tail"]].to_numpy().ravel())).sample(frac=1, random_state=random)
    texts = entities.map(labels).fillna(entities).tolist()
    position = {entity: number for number, entity in enumerate(entities)}

    def closest(entity):
        matches = process.extract(texts[position[entity]], texts, scorer=fuzz.ratio, limit=2)
        return next(entities.iloc[number] for _, _, number in matches if number != position[entity])

    facts = facts.head(2 * len(facts) // SPARE)  # the search is slow, and seldom gives a true fact
    return _at_either_end(facts, lambda part, end: part[end].map({name: closest(name) for name in set(part[end])}))


def reversed_fact(facts, graph, labels, random):
    """Head and tail change places, in a relation of which under a tenth of the facts hold both ways."""
    mutual = pd.Series(among(graph.rename(columns=OTHER_END), graph)).groupby(graph.relation.to_numpy()).mean()
    return facts[facts.relation.map(mutual) < 0.1].rename(columns=OTHER_END)


def wrong_relation(facts, graph, labels, random):
    """The relation becomes another that the head, or else the tail, has on the same side."""

    def changed(part, end):
        return part.assign(relation=_pick(part, graph[[end, "relation"]].drop_duplicates(), [end], "relation", random))

    return pd.concat([changed(facts[side::2], end) for side, end in enumerate(OTHER_END)])


def second_value(facts, graph, labels, random):
    """Where nine entities in ten have one value, another is added, drawn as often as it occurs."""
    parts = []
    for end, value in OTHER_END.items():
        single = graph.groupby(["relation", end]).size().eq(1).groupby("relation").mean()
        part = graph[graph.relation.map(single) >= 0.9]
        parts.append(part.assign(**{value: _pick(part, graph, ["relation"], value, random)}))
    added = pd.concat(parts).sample(frac=1, random_state=random).head(len(facts))
    return added.set_axis(np.full(len(added), -1))


def random_end(facts, graph, labels, random):
    """A copy with one end drawn evenly from all entities is added."""
    entities = pd.unique(graph[["head", "tail"]].to_numpy().ravel())
    added = _at_either_end(facts, lambda part, end: random.choice(entities, len(part)))
    return added.set_axis(np.full(len(added), -1))


KINDS = {
    "similar_entity": similar_entity,
    "similar_name": similar_name,
    "reversed": reversed_fact,
    "wrong_relation": wrong_relation,
    "second_value": second_value,
    "random_end": random_end,
}
MIXED = tuple(kind for kind in KINDS if kind != "random_end")


def plant(graph, labels, kinds, share, seed):
    """The facts with a share of errors, as many of each kind, and a column `kind` that is "true" for the others.

    An error replaces the fact that it was made from, unless it is a second value or a random end.
    """
    graph, random = graph[PARTS].drop_duplicates(ignore_index=True), np.random.default_rng(seed)
    wanted, shuffled, parts = round(share * len(graph) / len(kinds)), graph.sample(frac=1, random_state=random), []
    for number, kind in enumerate(kinds):
        made = KINDS[kind](shuffled[number :: len(kinds)].head(SPARE * wanted), graph, labels, random)[PARTS]
        made = made[~among(made, graph) & (made["head"] != made["tail"])].drop_duplicates()
        parts.append(made.sample(frac=1, random_state=random).head(wanted).assign(kind=kind))
    errors = pd.concat(parts).drop_duplicates(PARTS)
    kept = graph[~graph.index.isin(errors.index)].assign(kind="true")
    return pd.concat([kept, errors]).sample(frac=1, random_state=random, ignore_index=True)
