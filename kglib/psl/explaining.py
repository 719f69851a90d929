"""Which ground rules pushed a target up or down."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.psl.atoms import Shard, Values
from kglib.psl.ground_rules import pushes
from kglib.psl.inference import Solution
from kglib.psl.rules import Variable
from kglib.psl.settings import PslSettings
from kglib.psl.splitting import Split
from kglib.psl.task_grounder import TASK_BITS, TaskGrounder
from kglib.spark.table import Table

LEAST_PUSH = 1e-6  # of the largest weight; anything less is the solver's rounding
BINDINGS = pa.map_(pa.string(), pa.string())
COLUMNS = pa.schema({"rule": pa.int32(), "ground_rule": pa.string(), "bindings": BINDINGS, "push": pa.float64()})


def explain(solution: Solution, predicate: str, atoms: Any = None) -> Any:
    """A row for each ground rule that pushes one of the predicate's targets, or one of those in the table `atoms`.

    The columns are the atom's arguments, `rule` (its position in the model), `ground_rule` (its text), `bindings`
    (variable to constant) and `push`: how fast the rule's penalty falls as the atom rises. At the optimum, the pushes
    on an atom that lies strictly between 0 and 1 cancel. The rules are grounded again to spell the ground rules out.
    """
    return solution.grounding.atoms.for_caller(explanations(solution, predicate, atoms))


def explanations(solution: Solution, predicate: str, atoms: Any = None) -> Table:
    """The rows of `explain`, wherever the model was solved."""
    grounding, split = solution.grounding, solution.grounding.split
    schema = pa.schema([*grounding.atoms.signature(predicate).schema, *COLUMNS])
    items = grounding.atoms.shards.flat_map(split.route).union(
        solution.results.flat_map(lambda r: r.duals.grouped(TASK_BITS))
    )
    if atoms is not None:
        wanted = grounding.atoms.values_in(predicate, atoms)
        items = items.union(wanted.flat_map(lambda own: ((task, Wanted(own.ids)) for task in range(split.tasks))))
    least = LEAST_PUSH * max(rule.weight or 0.0 for rule in solution.rules)
    task = partial(_explain_task, split, grounding.settings, predicate.upper(), least, schema.names)
    return items.shuffle(split.tasks).map_tasks(task).to_table(schema)


class Wanted(NamedTuple):
    """The ids of targets to explain."""

    ids: Ints


def _explain_task(
    split: Split,
    settings: PslSettings,
    predicate: str,
    least_push: float,
    names: list[str],
    task: int,
    items: list[Any],
) -> Iterator[pa.Table]:
    """Grounds one task's rules again, and spells out those that push a wanted target; with no `Wanted`, any target."""
    grounder = TaskGrounder(split, task, [item for item in items if isinstance(item, Shard)])
    table, first = grounder.tables[predicate], grounder.first_atom[predicate]
    wanted = np.zeros(len(grounder.ids), np.bool_)
    wanted[first : first + table.size] = not any(isinstance(item, Wanted) for item in items)
    for item in (item for item in items if isinstance(item, Wanted)):
        wanted |= np.isin(grounder.ids, item.ids)
    known = [item for item in items if isinstance(item, Values)]
    for batch in grounder.batches(settings.missing_targets):
        duals = np.zeros(len(batch.keys))
        for keys, values in known:
            own = slice(*np.searchsorted(keys, [batch.keys[0], batch.keys[-1] + 1]))
            duals[keys[own] - batch.keys[0]] = values[own]
        targets, rows, push = pushes(batch.rows, duals)
        shown = wanted[targets] & (abs(push) > least_push)
        rule, bindings = split.rules[batch.rule], batch.bindings.take(batch.kept[rows[shown]])
        texts = {name: grounder.texts.take(bindings.columns[Variable(name)]) for name in rule.forms[0].variables}
        named = pa.table(texts).to_pylist() or [{}] * bindings.size
        arguments = [grounder.texts.take(codes) for codes in table.arguments[:, targets[shown] - first]]
        listed = pa.array([list(own.items()) for own in named], BINDINGS)
        columns = [np.full(bindings.size, batch.rule), list(map(rule.formula, named)), listed, push[shown]]
        yield pa.table([*arguments, *columns], names=names)
