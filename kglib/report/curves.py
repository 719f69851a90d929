"""The precision-recall and calibration curves, from a model's counts of candidates by predicted probability.

The graph lacks `scale` true facts for each held-out one, so among absent candidates scale × held out / absent are true.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Bins = Sequence[Mapping[str, float]]  # probability, held_out and absent; the least probable first
BIN_WIDTH = 0.1
LEAST_CANDIDATES = 20  # fewer make a point that is mostly noise


class Cut(NamedTuple):
    """The candidates with at least some probability."""

    probability: float
    recall: float
    precision: float


class Point(NamedTuple):
    """Candidates of about one predicted probability, and the share of them that is true."""

    predicted: float
    observed: float
    candidates: float


def true_share(held_out: float, absent: float, scale: float) -> float:
    """The estimated share of the absent candidates that is true."""
    return min(1.0, scale * held_out / absent) if absent else 1.0


def precision_recall(bins: Bins, scale: float) -> list[Cut]:
    """The strictest cut first."""
    total, held_out, absent, cuts = sum(row["held_out"] for row in bins), 0.0, 0.0, {}
    for row in reversed(bins if total else []):
        held_out, absent = held_out + row["held_out"], absent + row["absent"]
        cuts[row["probability"]] = Cut(row["probability"], held_out / total, true_share(held_out, absent, scale))
    return list(cuts.values())


def cut_at(cuts: Sequence[Cut], probability: float) -> Cut | None:
    """The cut that takes all candidates of this probability or more, if there are any."""
    return next(
        (cut._replace(probability=probability) for cut in reversed(cuts) if cut.probability >= probability), None
    )


def calibration(bins: Bins, scale: float) -> list[Point]:
    """One point for each tenth of probability; a tenth with few candidates joins the next lower one."""
    points, group = [], []
    for position in reversed(range(len(bins))):
        group.append(bins[position])
        held_out, absent = (sum(row[kind] for row in group) for kind in ("held_out", "absent"))
        tenths = {row["probability"] // BIN_WIDTH for row in bins[max(position - 1, 0) : position + 1]}
        if position == 0 or (len(tenths) == 2 and held_out + absent >= LEAST_CANDIDATES):
            weights = [row["absent"] if absent else row["held_out"] for row in group]
            mean = sum(row["probability"] * weight for row, weight in zip(group, weights, strict=True)) / sum(weights)
            points.append(Point(mean, true_share(held_out, absent, scale), held_out + absent))
            group = []
    return points[::-1]
