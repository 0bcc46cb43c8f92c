"""What a model would gain from more cycles, judged by cross-validation of a quick one."""

import numpy as np

from hcci.base.arrays import Floats

FOLDS = 8
RIDGES = (0.03, 0.3, 3.0)
"""Each output takes the one that validates best."""


class LearningCurve:
    """A ridge regression whose rows come in folds. Only sums are kept, so its cost does not grow with them.

    Too little data lowers the training error by about as much as it raises the validation error (Akaike's
    final prediction error). So their geometric mean is the error that endless data would leave.
    """

    def __init__(self, features: int, outputs: int) -> None:
        self._features = features
        # For each fold, and last for rows that are only trained on: the products of features and outputs.
        self._products = np.zeros((FOLDS + 1, features + outputs, features + outputs))
        self._origin: Floats | None = None
        self.rows = 0
        """Those in the folds."""

    def add(self, features: Floats, outputs: Floats, fold: int | None) -> None:
        """Rows [rows, features] and [rows, outputs]. Those of no fold are never validated on."""
        if not len(features):
            return
        if self._origin is None:
            self._origin = outputs[0]
        rows = np.hstack([features, outputs - self._origin], dtype=float)
        self._products[FOLDS if fold is None else fold % FOLDS] += rows.T @ rows
        self.rows += 0 if fold is None else len(rows)

    def estimate(self) -> tuple[Floats, Floats]:
        """By output: the validation RMSE, and the share of it that endless data would take off."""
        total, folds = self._products.sum(axis=0), self._products[:FOLDS]
        validation = np.array(
            [sum(self._squared_errors(total - fold, fold, ridge) for fold in folds) for ridge in RIDGES]
        )
        training = np.array([self._squared_errors(total, folds.sum(axis=0), ridge) for ridge in RIDGES])
        best = validation.argmin(axis=0), np.arange(validation.shape[1])
        ratio = np.minimum(training[best] / validation[best], 1)
        return np.sqrt(validation[best] / self.rows), 1 - ratio**0.25

    def _squared_errors(self, fitted_on: Floats, scored_on: Floats, ridge: float) -> Floats:
        size = self._features
        weights = np.linalg.solve(fitted_on[:size, :size] + ridge * np.eye(size), fitted_on[:size, size:])
        to_errors = np.vstack([weights, -np.eye(weights.shape[1])])
        squares: Floats = (to_errors * (scored_on @ to_errors)).sum(axis=0)
        return np.maximum(squares, 1e-18)
