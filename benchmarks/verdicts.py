"""Sets a run's probabilities beside people's verdicts on absent facts.

python -m benchmarks.verdicts RUN DATA/fb15k-237n/test_verdicts.tsv.gz

The file's fourth column is 1 for a true fact and 0 for a false one. It need be no random sample of the absent facts, so
the share that is true measures the order of the probabilities, and not their level.
"""

from pathlib import Path

import click
import pandas as pd

from benchmarks.measuring import print_table
from benchmarks.splits import PARTS, among, read
from kglib import Model
from kglib.ranking.classification import roc_area

BANDS = [0, 0.01, 0.1, 0.5, 0.8, 1]


@click.command(help=__doc__)
@click.argument("run", type=Path)
@click.argument("file", type=Path)
def main(run, file):
    verdicts = read(file)
    scored = Model.open(run).score(verdicts[PARTS])
    true = pd.Series(among(scored, verdicts[verdicts.confidence == "1"]))
    bands = pd.cut(scored.probability, BANDS)
    groups = {f"probability in {band}": own for band, own in true.groupby(bands, observed=True)}
    groups |= {"accepted": true[scored.accepted], "plausible": true[scored.plausible], "all": true}
    print_table(["facts", "count", "true"], [[name, len(own), f"{own.mean():.3f}"] for name, own in groups.items()])
    area, accuracy = roc_area(scored.probability.to_numpy(), true.to_numpy()), (scored.plausible == true).mean()
    print_table(["ROC area", "accuracy of plausible"], [[f"{area:.3f}", f"{accuracy:.3f}"]])


if __name__ == "__main__":
    main()
