"""Weight learning: tasks infer and measure each rule's support, and the driver fits a sample of the targets."""

from functools import partial

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints
from kglib.errors import InputError
from kglib.psl.atoms import Shard
from kglib.psl.ground_rules import Penalties
from kglib.psl.grounding import Grounding
from kglib.psl.inference import solve_grounding
from kglib.psl.predicates import atom_keys, text_hashes
from kglib.psl.rules import Rule
from kglib.psl.solving import Result


def learn_weights(grounding: Grounding, seed: int = 0) -> list[Rule]:
    """The grounding's rules, weighted so that each predicate's true targets (truth ≥ 0.5) outrank its false ones."""
    from scipy import sparse  # slow to import

    from kglib.psl.margin import NO_PAIRS, Examples, fit_margin

    atoms, settings = grounding.atoms, grounding.settings
    if not atoms.total("true") or not atoms.total("false"):
        raise InputError(NO_PAIRS)
    shares = settings.learning_atoms / atoms.total("true"), settings.learning_atoms / atoms.total("false")
    sample = pa.concat_tables(atoms.shards.map(partial(_sample, shares=shares, seed=seed)).collect())
    sample = sample.sort_by([("predicate", "ascending"), ("key", "ascending")])
    ids, true = sample["id"].to_numpy(), sample["true"].to_numpy()
    predicates = sample["predicate"].combine_chunks().dictionary_encode().indices.to_numpy()
    written, rules, solution = Penalties.of(grounding.rules).weights, grounding.rules, None
    for _ in range(settings.learning_rounds):
        solution = solve_grounding(grounding, rules, solution, with_support=True)
        support = sparse.csr_array((len(ids), len(rules)))
        for places, columns, sums in solution.results.map(partial(_sampled_support, ids=ids)).collect():
            support = support + sparse.csr_array((sums, (places, columns)), support.shape)
        weights = fit_margin(Examples(support, true, predicates), written, settings, seed)
        rules = [rule.with_weight(float(f"{weight:.6g}")) for rule, weight in zip(rules, weights, strict=True)]
    return rules


def _sample(shard: Shard, shares: tuple[float, float], seed: int) -> pa.Table:
    """These shares of the true and of the false targets, drawn by name, so that ids and tasks do not matter."""
    targets = shard.targets
    truth, keys = targets["truth"].to_numpy(), atom_keys(targets)
    drawn = ~np.isnan(truth) & (text_hashes(keys, seed) / 2**32 < np.where(truth >= 0.5, *shares))
    predicate = pa.repeat(shard.predicate, len(targets))
    return pa.table({"predicate": predicate, "key": keys, "id": targets["id"], "true": truth >= 0.5}).filter(drawn)


def _sampled_support(result: Result, ids: Ints) -> tuple[Ints, Ints, Floats]:
    """The entries of a task's support for the sampled targets: the place in `ids`, the rule and the sum."""
    _, own, places = np.intersect1d(result.solved.ids, ids, return_indices=True)
    entries = result.support[own].tocoo()
    return places[entries.row], entries.col, entries.data
