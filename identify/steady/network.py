"""One fitter for all networks: search the centers and gains, and solve for the weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from hcci.base.arrays import Floats
from hcci.identify.surface.activations import ACTIVATIONS, activations, arguments
from hcci.identify.surface.form import Layer, Surface

ITERATIONS = 40
DECAY_UPDATE_INTERVAL = 5  # iterations
MAX_DAMPING_RETRIES = 6
POPULATION = 60
GENERATIONS = 80
START_DECAY = 0.01  # weight decay, for standardized values, until the evidence sets it
DECAY_BOUNDS = 1e-8, 1e4  # reached with no noise at all, and with nothing but noise
MAX_CENTER = 1.5  # in the genetic search, for inputs in [−1, 1]
MAX_GAIN = 6.0
BIAS_INPUT = 100.0  # so large that weight decay hardly touches the bias


@dataclass(frozen=True, eq=False)
class Network:
    """A structure and the points to fit it to. Its `hidden` parameters are the centers and then the gains."""

    unit: str
    units: int
    one_width: bool
    """Whether a unit has one gain for all inputs."""
    linear: bool
    """Whether the inputs also go straight to the output."""
    u: Floats
    v: Floats

    @cached_property
    def _bypass(self) -> Floats:
        bias = np.full((len(self.u), 1), BIAS_INPUT)
        return np.hstack([bias, self.u]) if self.linear else bias

    def _split(self, hidden: Floats) -> tuple[Floats, Floats]:
        count = self.units * self.u.shape[1]
        return hidden[:count].reshape(self.units, -1), hidden[count:].reshape(self.units, -1)

    def random_start(self, rng: np.random.Generator) -> Floats:
        """Units at some of the points, wide enough to overlap."""
        width = self.u.shape[1]
        centers = self.u[rng.choice(len(self.u), self.units, replace=False)]
        shape = (self.units, 1 if self.one_width else width)
        spread = 2.0 if ACTIVATIONS[self.unit].shape == "bar" else 2 / width**0.5
        ridge = ACTIVATIONS[self.unit].shape == "ridge"
        gains = spread * (rng.normal(size=shape) if ridge else rng.uniform(0.5, 1.5, shape))
        return np.append(centers + rng.normal(0, 0.05, centers.shape), gains)

    def solve(self, hidden: Floats, decay: float) -> tuple[float, Floats, Floats]:
        """The penalized sum of squares, the weights that give it, and the terms that they multiply."""
        terms = np.hstack([activations(ACTIVATIONS[self.unit], self.u, *self._split(hidden)), self._bypass])
        weights = _ridge_solve(terms.T @ terms, decay, self.v @ terms)
        errors = self.v - terms @ weights
        cost = errors @ errors + decay * (weights @ weights + hidden @ hidden)
        return float(cost), weights, terms

    def jacobian(self, hidden: Floats, weights: Floats) -> Floats:
        """The derivative of the output at each point by each hidden parameter."""
        unit = ACTIVATIONS[self.unit]
        centers, gains = self._split(hidden)
        argument = arguments(unit, self.u, centers, gains)
        by_z = (unit.derivative(argument, unit.function(argument)) * weights[: self.units]).T
        by_z = by_z if unit.shape == "bar" else by_z[..., None]
        by_z = np.ascontiguousarray(by_z.transpose(0, 2, 1))  # [units, inputs or 1, points]
        offsets = np.ascontiguousarray(self.u.T) - centers[..., None]
        gains = gains[..., None]
        if unit.shape != "ridge":
            by_z = by_z * (2 * gains) * offsets
        by_gain = (by_z * offsets).sum(axis=1) if self.one_width else by_z * offsets
        return np.vstack([(by_z * -gains).reshape(-1, len(self.u)), by_gain.reshape(-1, len(self.u))]).T

    def surface(self, hidden: Floats, decay: float) -> Surface:
        """The fitted form for these hidden parameters."""
        centers, gains = self._split(hidden)
        flat = Surface.flat(self.u.shape[1])
        weights, bias, slopes = np.split(self.solve(hidden, decay)[1], [self.units, self.units + 1])
        return replace(
            flat,
            constant=float(bias[0] * BIAS_INPUT),
            linear=slopes if self.linear else flat.linear,
            layers=(Layer(self.unit, centers, gains * np.ones_like(centers), weights),),
        )


def _ridge_solve(matrix: Floats, ridge: float, right: Floats) -> Floats:
    """(matrix + ridge·I)⁻¹ right, for a Gram matrix: by Cholesky, unless rounding defeats that."""
    ridged = matrix.copy()
    ridged.flat[:: len(matrix) + 1] += ridge
    _, solution, failed = lapack.dposv(ridged.T, right, lower=True)
    return np.asarray(np.linalg.solve(ridged, right) if failed else solution)


def levenberg_marquardt(network: Network, hidden: Floats, iterations: int) -> tuple[float, Floats, float]:
    """Train from `hidden`, with the weight decay set by the evidence (MacKay, 1992).

    The output weights are solved anew after each step (variable projection). Gives the estimated noise
    variance, by which starts can be compared, the hidden parameters and the decay.
    """
    decay = START_DECAY
    damping = 1.0
    cost, weights, terms = network.solve(hidden, decay)
    for iteration in range(1, iterations + 1):
        jacobian = np.hstack([network.jacobian(hidden, weights), terms])
        hessian = jacobian.T @ jacobian
        errors = network.v - terms @ weights
        parameters = np.append(hidden, weights)
        if iteration % DECAY_UPDATE_INTERVAL == 0:
            covariance = _ridge_solve(hessian, decay, np.eye(len(hessian)))
            effective_count = len(parameters) - decay * np.trace(covariance)
            variance = errors @ errors / max(len(errors) - effective_count, 1)
            decay = np.clip(variance * effective_count / (parameters @ parameters + 1e-12), *DECAY_BOUNDS)
            cost = errors @ errors + decay * parameters @ parameters
        descent = errors @ jacobian - decay * parameters
        for _ in range(MAX_DAMPING_RETRIES):
            trial = hidden + _ridge_solve(hessian, decay + damping, descent)[: len(hidden)]
            trial_cost, trial_weights, trial_terms = network.solve(trial, decay)
            if trial_cost < cost:
                hidden, cost, weights, terms = trial, trial_cost, trial_weights, trial_terms
                damping /= 4
                break
            damping *= 4
    return float(variance), hidden, decay


def genetic_search(network: Network, rng: np.random.Generator) -> Floats:
    """The best hidden parameters that a real-coded genetic algorithm finds."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    population = np.array([network.random_start(rng) for _ in range(POPULATION)])
    is_center = np.arange(population.shape[1]) < network.units * network.u.shape[1]
    bound = np.where(is_center, MAX_CENTER, MAX_GAIN)
    problem = FunctionalProblem(
        len(bound), lambda hidden: network.solve(hidden, START_DECAY)[0], xl=-bound, xu=bound
    )
    algorithm = GA(POPULATION, sampling=population.clip(-bound, bound), eliminate_duplicates=False)
    best = minimize(problem, algorithm, ("n_gen", GENERATIONS), seed=int(rng.integers(2**31)))
    return np.asarray(best.pop.get("X")[best.pop.get("F").argmin()])
