"""One fitter for all networks: search the centers and gains, and solve for the weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.surface.activations import ACTIVATIONS, activations, arguments
from hcci.identify.surface.form import Layer, Surface

ITERATIONS = 40
POPULATION, GENERATIONS = 60, 80
FIRST_DECAY = 0.01  # weight decay, for standardized values, until the data have had their say
DECAY_BOUNDS = 1e-8, 1e4  # reached with no noise at all, and with nothing but noise
CENTER_BOUND, GAIN_BOUND = 1.5, 6.0  # the genes' ranges, for inputs in [−1, 1]


@dataclass(frozen=True, eq=False)
class Network:
    """A structure and the points to fit it to. Its genes are its centers and then its gains, unit by unit."""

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
        # The large constant column keeps weight decay off the bias.
        return np.column_stack([np.full(len(self.u), 100.0), *([self.u] if self.linear else [])])

    def _split(self, genes: Floats) -> tuple[Floats, Floats]:
        count = self.units * self.u.shape[1]
        return genes[:count].reshape(self.units, -1), genes[count:].reshape(self.units, -1)

    def random_genes(self, rng: np.random.Generator) -> Floats:
        """Units at some of the points, wide enough to overlap."""
        width = self.u.shape[1]
        centers = self.u[rng.choice(len(self.u), self.units, replace=False)]
        shape = (self.units, 1 if self.one_width else width)
        spread = 2.0 if ACTIVATIONS[self.unit].shape == "bar" else 2 / width**0.5
        ridge = ACTIVATIONS[self.unit].shape == "ridge"
        gains = spread * (rng.normal(size=shape) if ridge else rng.uniform(0.5, 1.5, shape))
        return np.append(centers + rng.normal(0, 0.05, centers.shape), gains)

    def solve(self, genes: Floats, decay: float) -> tuple[float, Floats, Floats]:
        """The penalized sum of squares, the weights that give it, and the terms that they multiply."""
        terms = np.hstack([activations(ACTIVATIONS[self.unit], self.u, *self._split(genes)), self._bypass])
        weights = np.linalg.solve(_ridged(terms.T @ terms, decay), self.v @ terms)
        errors = self.v - terms @ weights
        return errors @ errors + decay * (weights @ weights + genes @ genes), weights, terms

    def sensitivities(self, genes: Floats, weights: Floats) -> Floats:
        """The derivative of the output at each point by each gene."""
        unit, (centers, gains) = ACTIVATIONS[self.unit], self._split(genes)
        argument = arguments(unit, self.u, centers, gains)
        by_z = (unit.slope(argument, unit.function(argument)) * weights[: self.units]).T
        by_z = by_z if unit.shape == "bar" else by_z[..., None]
        by_z = np.ascontiguousarray(by_z.transpose(0, 2, 1))  # [units, inputs or 1, points]
        offsets, gains = np.ascontiguousarray(self.u.T) - centers[..., None], gains[..., None]
        if unit.shape != "ridge":
            by_z = by_z * (2 * gains) * offsets
        by_gain = (by_z * offsets).sum(axis=1) if self.one_width else by_z * offsets
        return np.vstack([(by_z * -gains).reshape(-1, len(self.u)), by_gain.reshape(-1, len(self.u))]).T

    def surface(self, genes: Floats, decay: float) -> Surface:
        """The fitted form for these genes."""
        (centers, gains), flat = self._split(genes), Surface.flat(self.u.shape[1])
        weights, bias, slopes = np.split(self.solve(genes, decay)[1], [self.units, self.units + 1])
        return replace(
            flat,
            constant=float(bias[0] * self._bypass[0, 0]),
            linear=slopes if self.linear else flat.linear,
            layers=(Layer(self.unit, centers, gains * np.ones_like(centers), weights),),
        )


def _ridged(matrix: Floats, amount: float) -> Floats:
    return matrix + amount * np.eye(len(matrix))


def descend(network: Network, genes: Floats) -> tuple[float, Floats, float]:
    """Levenberg–Marquardt from `genes`, with the weight decay set by the evidence (MacKay, 1992).

    Gives the estimated noise variance, by which starts can be compared, the genes and the decay.
    """
    decay, damping, count = FIRST_DECAY, 1.0, len(network.v)
    cost, weights, terms = network.solve(genes, decay)
    for iteration in range(1, ITERATIONS + 1):
        jacobian = np.hstack([network.sensitivities(genes, weights), terms])
        errors, everything = network.v - terms @ weights, np.append(genes, weights)
        curvature = jacobian.T @ jacobian
        if iteration % 5 == 0:
            determined = len(everything) - decay * np.trace(np.linalg.inv(_ridged(curvature, decay)))
            variance = errors @ errors / max(count - determined, 1)
            decay = np.clip(variance * determined / (everything @ everything + 1e-12), *DECAY_BOUNDS)
            cost = errors @ errors + decay * everything @ everything
        downhill = errors @ jacobian - decay * everything
        for _ in range(6):
            trial = genes + np.linalg.solve(_ridged(curvature, decay + damping), downhill)[: len(genes)]
            if (solved := network.solve(trial, decay))[0] < cost:
                genes, (cost, weights, terms), damping = trial, solved, damping / 4
                break
            damping *= 4
    return float(variance), genes, decay


def evolve(network: Network, rng: np.random.Generator) -> Floats:
    """The best genes that a real-coded genetic algorithm finds."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    population = np.array([network.random_genes(rng) for _ in range(POPULATION)])
    is_center = np.arange(population.shape[1]) < network.units * network.u.shape[1]
    bound = np.where(is_center, CENTER_BOUND, GAIN_BOUND)
    problem = FunctionalProblem(
        len(bound), lambda genes: network.solve(genes, FIRST_DECAY)[0], xl=-bound, xu=bound
    )
    algorithm = GA(POPULATION, sampling=population.clip(-bound, bound), eliminate_duplicates=False)
    best = minimize(problem, algorithm, ("n_gen", GENERATIONS), seed=int(rng.integers(2**31)))
    return np.asarray(best.pop.get("X")[best.pop.get("F").argmin()])
