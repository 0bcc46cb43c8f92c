"""Gaussian processes as surfaces: plain, with bent inputs and output, or with fine detail and drift."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hcci.base.arrays import Floats
from hcci.identify.gp.likelihood import search, unwarp
from hcci.identify.surface.activations import center_factors, matern, squared_distances
from hcci.identify.surface.form import BLOCK_ROWS, Layer, Surface, warp


def fit_kriging(u: Floats, v: Floats, *, detail: bool, drift: bool, bends: bool) -> Surface:
    """The mean of the most probable process. Drift along the rows is learned, and only its mean kept."""
    order = np.linspace(-1, 1, len(v))[:, None]
    drift = drift and not _follows_inputs(order, u)
    found = search(u, v, detail=detail, drift=drift, bends=bends)
    bent, t = warp(u, found.input_bends), unwarp(v, found.output_bend)
    columns = [bent] * (1 + detail) + [order] * drift
    matrix = np.diag(np.full(len(v), found.noise**2))
    for points, lengths, size in zip(columns, found.lengths, found.sizes, strict=True):
        means, factors = np.empty(len(v)), center_factors(points, 1 / lengths)
        for start in range(0, len(v), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            covariances = size**2 * matern(squared_distances(points[rows], factors))
            matrix[rows] += covariances
            means[rows] = covariances.mean(axis=1)
    weights = cho_solve(cho_factor(matrix.T, overwrite_a=True), t - t.mean())
    return replace(
        Surface.flat(u.shape[1]),
        input_bends=found.input_bends,
        output_bend=float(found.output_bend),
        constant=float(t.mean() + (means @ weights if drift else 0)),
        layers=tuple(
            Layer("matern", bent, 1 / found.lengths[k][None], found.sizes[k] ** 2 * weights)
            for k in range(1 + detail)
        ),
    )


def _follows_inputs(order: Floats, u: Floats) -> bool:
    """Whether the rows are sorted by their inputs, so that drift could not be told from their effect."""
    terms = np.column_stack([np.ones(len(u)), u])
    return bool(np.var(terms @ np.linalg.lstsq(terms, order)[0]) > 0.5 * np.var(order))
