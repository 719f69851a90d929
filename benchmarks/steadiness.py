"""How many predictions move when a run's graph gains half a percent more facts, and its model stays.

python -m benchmarks.steadiness RUN PREDICTIONS MORE_FACTS.parquet WORK
"""

import shutil
from pathlib import Path

import click
import pandas as pd

from benchmarks.measuring import print_table
from kglib import Model
from kglib.columns import PARTS
from kglib.spark.session import start_session

GAIN, LEAST_PROBABILITY, MOVE = 0.005, 0.3, 0.1


def stored_facts(graph):
    entities, relations, facts = (
        pd.read_parquet(str(graph.folder / name)) for name in ("entities", "relations", "facts")
    )
    names = {"head": entities, "relation": relations, "tail": entities}
    return pd.DataFrame({part: names[part]["name"].to_numpy()[facts[part]] for part in PARTS})


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("predictions", type=Path)
@click.argument("more", type=Path)
@click.argument("work", type=Path)
@click.option("--missing-share", type=float, help="As it was stated for the predictions.")
@click.option("--labels", type=Path, help="As they were given for training.")
@click.option("--sample", default=4000)
def main(folder, predictions, more, work, missing_share, labels, sample):
    shutil.copytree(folder, work / "run")
    settings = {"calibration.missing_share": missing_share}
    model = Model.load(start_session("steadiness"), work / "run", settings=settings)
    facts = stored_facts(model.run.graph)
    added = pd.read_parquet(more).sample(round(GAIN * len(facts)), random_state=0)
    model.update(pd.concat([facts, added]), labels)
    before = pd.read_parquet(predictions, columns=[*PARTS, "probability"])
    before = before[(before.probability > LEAST_PROBABILITY) & ~before["head"].isin({*added["head"], *added["tail"]})]
    before = before.sample(min(sample, len(before)), random_state=0)
    after = Model.open(work / "run", settings=settings).score(before[list(PARTS)])
    both = before.merge(after, on=list(PARTS), suffixes=("_earlier", ""))
    moves = (both.probability - both.probability_earlier).abs()
    print_table(
        ["predictions", "moved by .1", "mean move"],
        [[len(both), f"{(moves >= MOVE).mean():.1%}", f"{moves.mean():.3f}"]],
    )


if __name__ == "__main__":
    main()
