"""HiRi's logistic regression over the walk probabilities of one relation."""

import numpy as np
from scipy import optimize, sparse, special

from kglib.arrays import Flags, Floats
from kglib.hiri.settings import RegressionSettings


def fit_elastic_net(features: sparse.csr_matrix, true: Flags, settings: RegressionSettings) -> tuple[Floats, float]:
    """HiRi's Eq. 4 to 6: the Θ and intercept that maximise the summed log-likelihood less λ₁‖Θ‖₁ + λ₂‖Θ‖₂².

    Θ is split into its positive and negative parts, which makes the L1 term smooth within bounds.
    """
    width = features.shape[1]
    # Probabilities span orders of magnitude; scaling each column to unit curvature cuts the iterations tenfold.
    squares = np.bincount(features.indices, features.data.astype(np.float64) ** 2, width)
    scale = 1 / np.sqrt(squares / 8 + 2 * settings.l2 + 1e-12)
    intercept_scale = 1 / np.sqrt(1 + true.sum())
    prior = np.log((true.sum() + 0.5) / ((~true).sum() + 0.5))
    transposed = features.T

    def unpack(parts: Floats) -> tuple[Floats, float]:
        return (parts[:width] - parts[width:-1]) * scale, prior + parts[-1] * intercept_scale

    def objective(parts: Floats) -> tuple[float, Floats]:
        weights, intercept = unpack(parts)
        scores = (features @ weights.astype(features.dtype)).astype(np.float64) + intercept
        penalty = settings.l1 * ((parts[:width] + parts[width:-1]) @ scale) + settings.l2 * (weights @ weights)
        loss = np.maximum(scores, 0).sum() + np.log1p(np.exp(-np.abs(scores))).sum() - scores[true].sum() + penalty
        errors = special.expit(scores) - true
        slope = (transposed @ errors.astype(features.dtype) + 2 * settings.l2 * weights) * scale
        lasso = settings.l1 * scale
        return loss, np.concatenate([lasso + slope, lasso - slope, [errors.sum() * intercept_scale]])

    lower = np.append(np.zeros(2 * width), -np.inf)
    options = {"maxiter": settings.iterations, "maxcor": 6}
    start = np.zeros(2 * width + 1)
    fitted = optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(lower, np.inf), options=options
    )
    return unpack(fitted.x)
