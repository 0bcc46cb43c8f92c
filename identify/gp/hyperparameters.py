"""The most probable hyperparameters of a Gaussian process, under weak priors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.gp.likelihood import MarginalLikelihood
from hcci.identify.surface.form import unwarp, warp, warp_derivative

MAX_SEARCH_POINTS = 1000  # more than these barely move a dozen hyperparameters, and cost their cube

# Normal priors as (mean, deviation, lowest, highest), for inputs and values that span [−1, 1]. They decide
# only what the points leave open. Amplitudes and noise are relative to the first process.
_LOG_LENGTH = (0.7, 1.5, -4.0, 7.5)
_LOG_SHORT_LENGTH = (-0.7, 1.5, -4.0, 7.5)
_LOG_AMPLITUDE = (-2.5, 2.0, -12.0, 3.0)
_LOG_NOISE = (-3.0, 3.0, -11.5, 3.5)
_INPUT_BEND = (0.0, 0.5, -3.0, 3.0)
_OUTPUT_BEND = (0.0, 0.5, -0.98, 0.98)  # below 1, so that the logarithm is defined for every value
_START_LENGTH = 0.7  # from longer lengths, fine structure is easily taken for noise
_START_NOISE = 0.15
_MAX_ITERATIONS = 40
_MAX_STEP = 1.0  # in deviations of the prior
_MIN_IMPROVEMENT = 0.02  # of the log-likelihood
_ROUGH_IMPROVEMENT = 0.5  # a step that promises more can overshoot


@dataclass(frozen=True)
class Hyperparameters:
    """Of one or two processes over the inputs, and then of a drift over the order of the points, if any."""

    lengths: list[Floats]
    amplitudes: Floats
    noise: float
    input_bends: Floats
    output_bend: float
    theta: Floats
    """All of them as the search sees them."""


def row_order(count: int) -> Floats:
    """The input [count, 1] of the drift."""
    return np.linspace(-1, 1, count)[:, None]


def fit_hyperparameters(
    u: Floats,
    v: Floats,
    *,
    detail: bool = False,
    drift: bool = False,
    warped: bool = False,
    start: Floats | None = None,
    rough: bool = False,
    shortest: Floats | None = None,
) -> Hyperparameters:
    """For inputs `u` [points, inputs] and values `v` [points], both scaled to [−1, 1].

    `start` is the `theta` of a fit to similar points. A `rough` search ends with the first step that promises
    little, and does not check it. `shortest` [inputs] bounds the lengths of a single process.
    """
    objective = NegativeLogPosterior(u, v, detail=detail, drift=drift, warped=warped)
    if shortest is not None:
        objective.bound_lengths(shortest)
    if start is None or len(start) != len(objective.start):  # only one of the two fits has a drift
        start = objective.start
    return objective.unpack(_damped_newton(objective, start, objective.lowest, objective.highest, rough))


class NegativeLogPosterior:
    """A function of theta: each hyperparameter's distance from its prior's mean, in standard deviations."""

    def __init__(self, u: Floats, v: Floats, *, detail: bool, drift: bool, warped: bool) -> None:
        self._u, self._v, self._order = u, v, row_order(len(v))
        if len(v) > MAX_SEARCH_POINTS:
            rows = np.random.default_rng(0).choice(len(v), MAX_SEARCH_POINTS, replace=False)
            self._u, self._v, self._order = u[rows], v[rows], self._order[rows]
        self._input_processes = 2 if detail else 1
        self._warped = warped
        width = u.shape[1]
        lengths = [[_LOG_LENGTH] * width]
        if detail:
            lengths.append([_LOG_SHORT_LENGTH] * width)
        if drift:
            lengths.append([_LOG_SHORT_LENGTH])
        bends = [_INPUT_BEND] * width + [_OUTPUT_BEND] if warped else []
        groups = [*lengths, [_LOG_NOISE], [_LOG_AMPLITUDE] * (len(lengths) - 1), bends]
        self._group_ends = np.cumsum([len(group) for group in groups[:-1]])
        priors = np.array([prior for group in groups for prior in group])
        self._means, self._deviations, lowest, highest = priors.T
        start = self._means.copy()
        if len(lengths) == 1:
            start[: width + 1] = np.log([_START_LENGTH] * width + [_START_NOISE])
        standardized = (np.array([start, lowest, highest]) - self._means) / self._deviations
        self.start, self.lowest, self.highest = standardized

    def bound_lengths(self, shortest: Floats) -> None:
        """Of a single process. Its start gets less noise as well, or the search would take all for noise."""
        width = len(shortest)
        mean, deviation, lowest, highest = _LOG_LENGTH
        self.lowest[:width] = (np.log(shortest).clip(lowest, highest) - mean) / deviation
        log_stretch = deviation * np.maximum(self.lowest[:width] - self.start[:width], 0).mean()
        self.start[width] -= log_stretch / self._deviations[width]

    def unpack(self, theta: Floats) -> Hyperparameters:
        values = self._means + self._deviations * theta
        *log_lengths, log_noise, log_amplitudes, bends = np.split(values, self._group_ends)
        if not self._warped:
            bends = np.zeros(self._u.shape[1] + 1)
        return Hyperparameters(
            lengths=[np.exp(logs) for logs in log_lengths],
            amplitudes=np.exp(np.append(0, log_amplitudes)),
            noise=np.exp(log_noise[0]),
            input_bends=bends[:-1],
            output_bend=bends[-1],
            theta=theta,
        )

    def __call__(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The cost, its gradient, and an approximation of its Hessian."""
        hyper = self.unpack(theta)
        warped_u = warp(self._u, hyper.input_bends)
        t = unwarp(self._v, hyper.output_bend)
        dv_dt = 1 + hyper.output_bend * self._v
        points = [
            (warped_u if process < self._input_processes else self._order) / lengths
            for process, lengths in enumerate(hyper.lengths)
        ]
        likelihood = MarginalLikelihood(points, hyper.amplitudes, hyper.noise, t - t.mean())
        by_lengths, by_input_bends = [], []
        for process, z in enumerate(points):
            shifts = [-z]
            if self._warped and process < self._input_processes:
                shifts.append(warp_derivative(self._u, hyper.input_bends) / hyper.lengths[process])
            by_length, *by_bend = likelihood.by_shifts(process, shifts)
            by_lengths.append(by_length)
            by_input_bends += by_bend
        by_amplitudes = [likelihood.by_log_amplitude(process) for process in range(1, len(points))]
        columns = [*by_lengths, likelihood.by_log_noise(), *by_amplitudes]
        if self._warped:
            by_output_bend = likelihood.by_values(-warp_derivative(t, hyper.output_bend) / dv_dt)
            by_output_bend[0] += (self._v / dv_dt).sum()
            columns += [np.sum(by_input_bends, axis=0), by_output_bend]
        derivatives = np.column_stack(columns) * self._deviations
        cost = likelihood.cost + np.log(dv_dt).sum() + theta @ theta / 2
        hessian = likelihood.average_information(derivatives[1:]) + np.eye(len(theta))
        return cost, derivatives[0] + theta, hessian


def _damped_newton(
    objective: Callable[[Floats], tuple[float, Floats, Floats]],
    start: Floats,
    lowest: Floats,
    highest: Floats,
    rough: bool,
) -> Floats:
    """The minimum within the bounds. SciPy's quasi-Newton methods need three times the evaluations."""
    theta = start.clip(lowest, highest)
    cost, gradient, hessian = objective(theta)
    damping = 0.0
    for _ in range(_MAX_ITERATIONS):
        free = np.where(gradient > 0, theta > lowest, theta < highest)
        eigenvalues, eigenvectors = np.linalg.eigh(hessian * np.outer(free, free))
        eigenvalues = np.maximum(eigenvalues, 1.0)  # the prior alone gives that much
        descent = -(gradient * free) @ eigenvectors
        while np.abs(step := eigenvectors @ (descent / (eigenvalues + damping))).max() > _MAX_STEP:
            damping = 1.5 * damping + 0.5
        improvement = -gradient @ step / 2
        if improvement < _MIN_IMPROVEMENT:
            break
        trial = (theta + step).clip(lowest, highest)
        if rough and improvement < _ROUGH_IMPROVEMENT:
            return np.asarray(trial)
        trial_cost, trial_gradient, trial_hessian = objective(trial)
        if trial_cost < cost:
            hessian = _bfgs_update(trial_hessian, trial - theta, trial_gradient - gradient)
            theta, cost, gradient = trial, trial_cost, trial_gradient
            damping /= 10
        else:
            damping = 2 * damping + (step @ hessian @ step) / (step @ step)
    return theta


def _bfgs_update(hessian: Floats, step: Floats, gradient_change: Floats) -> Floats:
    """Corrects the approximation along the last step, where it is most often wrong."""
    expected_change = hessian @ step
    if step @ gradient_change > 0.1 * step @ expected_change:
        hessian += np.outer(gradient_change, gradient_change) / (step @ gradient_change)
        hessian -= np.outer(expected_change, expected_change) / (step @ expected_change)
    return hessian
