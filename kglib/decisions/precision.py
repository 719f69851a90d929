"""Measures a list's precision from the decisions on a random sample that was drawn from each band of probability."""

from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints

BANDS = 10
CONFIDENCE = 0.95


def bands_of(probabilities: Floats) -> Ints:
    """The tenth in which each probability lies."""
    return np.minimum(probabilities * BANDS, BANDS - 1).astype(np.int64)


def band_limits(band: int) -> dict[str, float]:
    """As summaries name a band."""
    return {"low": band / BANDS, "high": (band + 1) / BANDS}


class Strata(NamedTuple):
    """Some rows of a list, by band. Each is float64 [BANDS]."""

    rows: Floats
    expected: Floats  # the sum of their probabilities
    sampled: Floats  # those of the random sample that were decided
    true: Floats  # those that were accepted

    @classmethod
    def of(cls, bands: Ints, rows: Ints, expected: Floats, sampled: Flags, true: Flags) -> "Strata":
        """Add up groups of rows. A sampled row is a group of its own."""
        return cls._make(np.bincount(bands, column, BANDS) for column in (rows, expected, sampled, sampled & true))

    def turned(self) -> "Strata":
        """The same, counting what is false."""
        return self._replace(expected=self.rows - self.expected, true=self.sampled - self.true)

    def bands(self) -> list[dict[str, Any]]:
        """Those that have rows, the highest first."""
        return [
            {
                **band_limits(band),
                **{name: int(getattr(self, name)[band]) for name in ("rows", "sampled", "true")},
                "expected": float(self.expected[band] / self.rows[band]),
            }
            for band in np.flatnonzero(self.rows)[::-1].tolist()
        ]

    def precision(self) -> dict[str, Any] | None:
        """The share of the rows that are true, with its interval; None if none was sampled.

        Each band counts by its size. The interval is Clopper and Pearson's for a simple sample that is as precise as
        this one (Kish's effective size). The rows of a band without a sample may all be true, or all false.
        """
        from scipy.special import betaincinv  # slow to load

        seen = self.sampled > 0
        if not seen.any():
            return None
        weights, seen_share = self.rows[seen] / self.rows[seen].sum(), self.rows[seen].sum() / self.rows.sum()
        estimate = min(float(weights @ (self.true[seen] / self.sampled[seen])), 1.0)
        size, tail = 1 / (weights**2 / self.sampled[seen]).sum(), (1 - CONFIDENCE) / 2
        true, false = size * estimate, size * (1 - estimate)
        low = betaincinv(true, false + 1, tail) if true > 0 else 0.0
        high = betaincinv(true + 1, false, 1 - tail) if false > 0 else 1.0
        return {
            "estimate": estimate,
            "low": float(seen_share * low),
            "high": float(seen_share * high + 1 - seen_share),
            "expected": float(self.expected.sum() / self.rows.sum()),
            "sampled": int(self.sampled.sum()),
            "rows": int(self.rows.sum()),
        }
