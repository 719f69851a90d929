"""Metrics of triple classification, as KGIPSL's §5 reports them."""

from typing import Any

import numpy as np

from kglib.arrays import Flags, Floats, run_starts

CURVE_POINTS = 20


def _counts(values: Floats, true: Flags) -> tuple[Floats, Floats]:
    """The true and the false cases at or above each distinct value, from the highest down."""
    order = np.argsort(-values, kind="stable")
    ends = run_starts(values[order])[1:]
    hits = np.cumsum(true[order], dtype=float)[ends - 1]
    return hits, ends - hits


def average_precision(values: Floats, true: Flags, positives: int | None = None) -> float:
    """The area under the precision-recall steps. `positives` counts the true cases, if some were never listed."""
    hits, misses = _counts(values, true)
    return float(np.diff(hits, prepend=0) @ (hits / (hits + misses)) / max(positives or true.sum(), 1))


def roc_area(values: Floats, true: Flags) -> float:
    """The chance that a true case has a higher value than a false one; equal values count half."""
    hits, misses = _counts(values, true)
    return float(np.diff(misses, prepend=0) @ (hits - np.diff(hits, prepend=0) / 2) / max(hits[-1] * misses[-1], 1))


def classification_metrics(values: Floats, accepted: Flags, true: Flags) -> dict[str, Any]:
    """The curve gives the precision where recall first reaches each of its points."""
    hits, misses = _counts(values, true)
    recalls = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
    precisions = (hits / (hits + misses))[np.searchsorted(hits, recalls * hits[-1] - 1e-9)]
    return {
        "pairs": len(true),
        "positives": int(true.sum()),
        "area": average_precision(values, true),
        "precision_at_half_recall": float(precisions[CURVE_POINTS // 2 - 1]),
        "roc_area": roc_area(values, true),
        "accuracy": float((accepted == true).mean()),
        "curve": {"recall": recalls.tolist(), "precision": precisions.tolist()},
    }
