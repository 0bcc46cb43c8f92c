"""Gaussian processes as surfaces: plain, with warped inputs and output, or with fine detail and drift."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hcci.base.arrays import Floats
from hcci.identify.gp.hyperparameters import fit_hyperparameters, row_order
from hcci.identify.gp.likelihood import BAND_ROWS
from hcci.identify.surface.activations import center_factors, matern, squared_distances
from hcci.identify.surface.form import Layer, Surface, unwarp, warp


def fit_gp_surface(
    u: Floats, v: Floats, *, detail: bool, drift: bool, warped: bool, start: Floats | None, rough: bool
) -> tuple[Surface, Floats]:
    """The posterior mean of the most probable process, and the `theta` of its hyperparameters.

    Of a drift along the rows, only the mean is kept. Unlike a `Posterior` it needs no variance, and so
    neither inverts nor keeps the covariances' factor.
    """
    order = row_order(len(v))
    drift = drift and not _follows_inputs(order, u)
    hyper = fit_hyperparameters(u, v, detail=detail, drift=drift, warped=warped, start=start, rough=rough)
    warped_u = warp(u, hyper.input_bends)
    t = unwarp(v, hyper.output_bend)
    input_processes = range(2 if detail else 1)
    covariance = np.diag(np.full(len(v), hyper.noise**2))
    mean_drift_covariance = np.zeros(len(v))
    for process, (lengths, amplitude) in enumerate(zip(hyper.lengths, hyper.amplitudes, strict=True)):
        points = warped_u if process in input_processes else order
        factors = center_factors(points, 1 / lengths)
        is_drift = process not in input_processes
        for first in range(0, len(v), BAND_ROWS):
            rows = slice(first, first + BAND_ROWS)
            columns = slice(0 if is_drift else first, None)  # the factorization reads only one triangle
            block = amplitude**2 * matern(squared_distances(points[rows], factors[columns]))
            covariance[rows, columns] += block
            if is_drift:
                mean_drift_covariance[rows] = block.mean(axis=1)
    alpha = cho_solve(cho_factor(covariance.T, lower=True, overwrite_a=True), t - t.mean())
    surface = replace(
        Surface.flat(u.shape[1]),
        input_bends=hyper.input_bends,
        output_bend=float(hyper.output_bend),
        constant=float(t.mean() + mean_drift_covariance @ alpha),
        layers=tuple(
            Layer(
                "matern", warped_u, 1 / hyper.lengths[process][None], hyper.amplitudes[process] ** 2 * alpha
            )
            for process in input_processes
        ),
    )
    return surface, hyper.theta


def _follows_inputs(order: Floats, u: Floats) -> bool:
    """Whether the rows are sorted by their inputs, so that drift could not be told from their effect."""
    terms = np.column_stack([np.ones(len(u)), u])
    return bool(np.var(terms @ np.linalg.lstsq(terms, order)[0]) > 0.5 * np.var(order))
