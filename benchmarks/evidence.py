"""Whether evidence is the real reason: how far a prediction falls without the facts that it cites, and without others.

python -m benchmarks.evidence RUN PREDICTIONS

For each cited fact, the control hides another fact of one of its two entities, drawn at random.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.measuring import print_table
from kglib.columns import PARTS
from kglib.graph.adjacency import Query, edge_origins, edge_positions, edge_ranges
from kglib.graph.edge_types import ANY, forward, inverse, is_backward
from kglib.io.locations import locate
from kglib.ranking.verdicts import Judge
from kglib.workflows.run import Run


def ids_of(index, fact):
    return tuple(index.dictionary(part).find(fact[part]) for part in PARTS)


def both_ways(graph, edges):
    sources, edge_types = edge_origins(graph, edges)
    return np.union1d(edges, edge_positions(graph, graph.neighbour[edges], inverse(edge_types), sources))


def control(graph, cited, random):
    """As many other facts; fewer if the entities have no others."""
    taken, chosen = both_ways(graph, cited), []
    for ends in np.column_stack([edge_origins(graph, cited)[0], graph.neighbour[cited]]):
        free = [np.setdiff1d(np.arange(*span), taken) for span in edge_ranges(graph, random.permutation(ends), ANY).T]
        if free := [edges for edges in free if len(edges)]:
            chosen.append(random.choice(free[0]))
            taken = np.union1d(taken, both_ways(graph, np.array(chosen[-1:])))
    return np.array(chosen, np.int64)


def falls(scorer, row, random):
    """The fall in log-odds without the cited facts, and without the others."""
    index, graph = scorer.index, scorer.index.graph
    head, relation, tail = ids_of(index, row)
    edge_type = scorer.asking_edge_type(relation)
    entity, answer = (tail, head) if is_backward(edge_type) else (head, tail)
    heads, relations, tails = np.array(
        [ids_of(index, step) for item in row["evidence_items"] for step in item["steps"]]
    ).T
    cited = np.unique(edge_positions(graph, heads, forward(relations), tails))
    judge, log_odds = Judge(scorer.of(edge_type), reasons=0), []
    for edges in (cited[:0], cited, control(graph, cited, random)):
        [verdict] = judge.judge_query(Query(entity, edge_type, both_ways(graph, edges)), np.array([answer]))
        log_odds.append(logit(verdict.probability))
    return log_odds[0] - log_odds[1], log_odds[0] - log_odds[2]


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("predictions", type=Path)
@click.option("--sample", default=600)
def main(folder, predictions, sample):
    run, rows, random = Run.open(locate(folder)), pd.read_parquet(predictions), np.random.default_rng(0)
    scorer = run.model.view(None, run.graph.view(None), run.settings()).scorer
    rows = rows[(rows.probability >= 0.3) & (rows.probability == rows.probability_before)]
    citing = rows[[any(len(item["steps"]) for item in items) for items in rows.evidence_items]]
    chosen = citing.sample(min(sample, len(citing)), random_state=0).sort_values("relation")
    cited, others = np.mean([falls(scorer, row, random) for row in chosen.to_dict("records")], axis=0)
    longest = max(len(item["text"]) for items in rows.evidence_items for item in items)
    figures = [f"{len(citing) / len(rows):.0%}", longest, f"{cited:.2f}", f"{others:.2f}", f"{cited / others:.1f}"]
    print_table(["citing a fact", "longest item", "fall without the cited", "without others", "ratio"], [figures])


if __name__ == "__main__":
    main()
