"""The predictive controller's solver beside CasADi's, on the problems of a closed-loop run."""

import contextlib
import itertools
import shutil
import subprocess
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import casadi
import numpy as np

from benchmarks.control import identified, step_targets, track
from benchmarks.engines import ENGINES
from benchmarks.harness import Bench
from hcci.base.arrays import Floats
from hcci.identify.control import objective, solver
from hcci.identify.control.horizon import HARD_COMPLIANCE
from hcci.identify.control.risk_limit import RETURN_COMPLIANCE
from hcci.identify.control.solver import Dynamics, Problem

SAME_COST = 1.01
"""A peer's cost may be this many times ours, and higher still in one problem of twenty."""
ITERATIONS = (1, 2, 3, 5, 8, 15)
QUIET = {"print_time": False, "error_on_fail": False, "calc_lam_p": False}
SQP = {"print_header": False, "print_iteration": False, "print_status": False, "tol_pr": 1e-5, "tol_du": 0.1}
# Their iterations are capped, since a problem whose limits conflict can keep them going for minutes.
QP_SOLVERS = {
    "qrqp": {"print_header": False, "print_iter": False, "print_info": False, "max_iter": 50},
    "daqp": {},
    "qpoases": {"printLevel": "none", "nWSR": 50},
}
Case = tuple[Problem, Floats]


def run(bench: Bench) -> None:
    if not shutil.which("gcc"):
        print("\nThis needs gcc.")
        return
    dynamics, cases = _recorded_problems(bench)
    ours = _seconds(lambda: [solver.solve(dynamics, *case) for case in cases]) / len(cases)
    our_costs = np.array([solver.solve(dynamics, *case).cost for case in cases])
    rows: list[list[Any]] = [["hcci", None, 1, 1e3 * ours, 1]]
    with contextlib.chdir(bench.scratch):
        peer = Peer(dynamics, cases, optimize=not bench.quick)
        for name in ["daqp"] if bench.quick else [*QP_SOLVERS, "ipopt"]:
            for iterations in ITERATIONS:
                solve_all = peer.solver(name, iterations)
                cost = np.percentile(peer.costs(solve_all()) / our_costs, 95)
                if cost <= SAME_COST:
                    break
            seconds = _seconds(solve_all) / len(cases)
            label = "IPOPT" if name == "ipopt" else f"sqpmethod with {name}"
            rows.append([label, iterations, cost, 1e3 * seconds, seconds / ours])
    bench.table(
        f"Processor milliseconds for a solve, over {len(cases)} problems with warm starts. CasADi has "
        "compiled functions, the Gauss-Newton Hessian, all problems in one call, and the fewest iterations "
        "that come within 1% of our cost",
        ["Solver", "Iterations allowed", "Cost over ours, 95th percentile", "Milliseconds", "Time over ours"],
        rows,
    )


def _seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def _recorded_problems(bench: Bench) -> tuple[Dynamics, list[Case]]:
    """CasADi needs problems of one size. So both solvers get those that fit it, filled with idle rows."""
    engine = ENGINES[0]
    folder = identified(bench, engine, seed=0)
    targets = step_targets(folder, 2 if bench.quick else 16, seed=0)
    with mock.patch.object(objective, "solve", wraps=solver.solve) as solve:
        track(bench, engine, folder, targets, seed=0)
    calls = [call.args for call in solve.call_args_list]
    counts = np.array([len(problem.bounds) for _, problem, _ in calls])
    size = int(np.percentile(counts, 90))
    cases = []
    for _, problem, guess in calls:
        # The rare rows that lower a risk gently are soft, and no constraint of CasADi's stands for them.
        if len(problem.bounds) <= size and problem.compliance.max() < RETURN_COMPLIANCE:
            idle = 0, size - len(problem.bounds)
            rows = np.pad(problem.rows, (idle, (0, 0)))
            bounds = np.pad(problem.bounds, idle, constant_values=1)
            compliance = np.pad(problem.compliance, idle, constant_values=1)
            cases.append((problem._replace(rows=rows, bounds=bounds, compliance=compliance), guess))
    return calls[0][0], cases


class Peer:
    """The same problems for CasADi, by single shooting. The actuators' limits are bounds on its variables."""

    def __init__(self, dynamics: Dynamics, cases: list[Case], *, optimize: bool) -> None:
        self._dynamics, self._cases = dynamics, cases
        first, guess = cases[0]
        n, cycles = len(guess), len(first.targets)
        is_bound = first.compliance == HARD_COMPLIANCE
        rows = first.rows[is_bound]
        low, high = (sign * first.bounds[is_bound][sign * rows.sum(axis=1) > 0] for sign in (-1, 1))

        parts = []
        for one, _ in cases:
            outputs = [one.targets.ravel(), *np.clip([one.low, one.high], -1e6, 1e6)]
            planes = one.rows[~is_bound].ravel("F")
            parts.append([one.state.ravel(), one.inputs, *outputs, one.gradient, planes])
        self._arguments = {
            "x0": np.column_stack([guess for _, guess in cases]),
            "p": np.column_stack([np.concatenate(part) for part in parts]),
            "lbx": low,
            "ubx": high,
            "ubg": np.column_stack([one.bounds[~is_bound] for one, _ in cases]),
        }
        plan, p = casadi.MX.sym("plan", n), casadi.MX.sym("p", len(self._arguments["p"]))
        state, inputs, targets, lowest, highest, gradient, planes = casadi.vertsplit(
            p, [0, *itertools.accumulate(map(len, parts[0]))]
        )
        outputs = self._outputs(state, inputs, plan)
        excess = casadi.fmax(outputs - casadi.repmat(highest, cycles), 0)
        excess += casadi.fmin(outputs - casadi.repmat(lowest, cycles), 0)
        errors = (outputs - targets) * np.tile(first.weights, cycles)
        residuals = casadi.vertcat(errors, excess / np.sqrt(solver.OUTPUT_COMPLIANCE))
        cost = (
            casadi.sumsqr(residuals) / 2 + casadi.bilin(first.hessian, plan) / 2 + casadi.dot(gradient, plan)
        )
        limited = planes.reshape((-1, n)) @ plan
        factor, multipliers = casadi.MX.sym("factor"), casadi.MX.sym("multipliers", limited.numel())
        jacobian = casadi.jacobian(outputs, plan)
        curvatures = np.tile(first.weights**2, cycles) + (excess != 0) / solver.OUTPUT_COMPLIANCE
        hessian = factor * (jacobian.T @ casadi.diag(curvatures) @ jacobian + first.hessian)
        arguments = [plan, p, factor, multipliers]

        generator = casadi.CodeGenerator("peer.c")
        nlp = {"x": plan, "p": p, "f": cost, "g": limited}
        templates = [
            casadi.nlpsol("s", "sqpmethod", nlp, SQP | {"qpsol": "daqp"}),
            casadi.nlpsol("s", "ipopt", nlp),
        ]
        functions = {name: one.get_function(name) for one in templates for name in one.get_function()}
        generator.add(templates[0].oracle())
        for name in functions.keys() - {"nlp_hess_l", "nlp_grad"}:
            generator.add(functions[name])
        generator.add(casadi.Function("full_hessian", arguments, [hessian]))
        generator.add(casadi.Function("upper_hessian", arguments, [casadi.triu(hessian)]))
        generator.generate()
        flags = ["-O3", "-march=native"] if optimize else ["-O0"]
        subprocess.run(["gcc", *flags, "-shared", "-fPIC", "peer.c", "-o", "peer.so", "-lm"], check=True)

    def solver(self, name: str, iterations: int) -> Callable[[], Floats]:
        """A function that solves all problems, and gives their plans."""
        options = QUIET | {"no_nlp_grad": True, "calc_lam_x": False, "calc_f": False, "calc_g": False}
        if name == "ipopt":
            ipopt = {"print_level": 0, "sb": "yes", "max_iter": iterations, "tol": 1e-2, "mu_init": 1e-3}
            options |= {"ipopt": ipopt, "hess_lag": casadi.external("upper_hessian", "./peer.so")}
        else:
            options |= SQP | {"qpsol": name, "qpsol_options": QP_SOLVERS[name] | {"error_on_fail": False}}
            options |= {"max_iter": iterations, "hess_lag": casadi.external("full_hessian", "./peer.so")}
        one = casadi.nlpsol("peer", "ipopt" if name == "ipopt" else "sqpmethod", "./peer.so", options)
        every = one.map(len(self._cases))
        arguments = {key: casadi.DM(value) for key, value in self._arguments.items()}
        return lambda: every(**arguments)["x"].full().T

    def costs(self, plans: Floats) -> Floats:
        """Of each problem's plan, by our own measure."""
        costs = []
        for (problem, _), plan in zip(self._cases, np.ascontiguousarray(plans), strict=True):
            outputs, _ = solver.simulate(self._dynamics, problem.state, problem.inputs, plan, False)
            costs.append(solver.cost_of(problem, plan, outputs))
        return np.array(costs)

    def _outputs(self, state: Any, inputs: Any, plan: Any) -> Any:
        dynamics = self._dynamics
        members, ny = dynamics.shares.shape
        x, u = casadi.SX.sym("x", state.numel()), casadi.SX.sym("u", inputs.numel())
        states, y = [], 0
        for m, member in enumerate(casadi.vertsplit_n(x, members)):
            z = casadi.vertcat(member, u, 1)
            z = casadi.vertcat(z, casadi.tanh(casadi.sparsify(casadi.DM(dynamics.hidden[m])) @ z))
            result = casadi.sparsify(casadi.DM(dynamics.weights[m])) @ z
            states.append(result[:-ny])
            y += result[-ny:] * (dynamics.shares[m] / dynamics.scatter)
        step = casadi.Function("step", [x, u], [casadi.vertcat(*states), y])
        effect = np.eye(inputs.numel())[:, dynamics.columns] * dynamics.gains
        outputs = []
        for shares in dynamics.interpolation:
            state, output = step(state, inputs + casadi.sparsify(casadi.DM(np.kron(shares, effect))) @ plan)
            outputs.append(output)
        return casadi.vertcat(*outputs)
