"""An envelope as C99: a header, a source file and a self-test."""

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.envelope.conditions import Condition
from hcci.identify.envelope.envelope import (
    FAILURE_DISTANCE_RATIO,
    MARGIN_PER_DISTANCE,
    ActuatorRange,
    Envelope,
)
from hcci.identify.envelope.response import MAX_SCATTER_RATIO
from hcci.identify.envelope.scale import MAX_POLE_SHARE
from hcci.identify.export import names
from hcci.identify.export.c_source import TOLERANCES, CSource, NumberWriter, Precision, render
from hcci.identify.surface.form import MAX_EXPONENT

TEST_SETTINGS = 100
BOX_ROUNDING = {"double": 1e-9, "float": 1e-6}
"""The share of a range by which an input may pass it, since a limit may have no exact value in C."""


def render_envelope(envelope: Envelope, name: str, precision: Precision) -> CSource:
    """It computes in double whatever its interface: a Gaussian process's terms nearly cancel."""
    reach = envelope.operating_range.intervals
    varied = envelope.operating_range.varied
    low = np.append(envelope.box[0], [reach[one.name].low for one in varied])
    high = np.append(envelope.box[1], [reach[one.name].high for one in varied])
    processes = [gp for one in envelope.responses for gp in (*one.means, one.steadiness) if gp]
    inputs: list[ActuatorRange | Condition] = [*envelope.actuators, *varied]
    settings = _test_settings(envelope, low, high)
    context = {
        "envelope": envelope,
        "name": name,
        "NAME": name.upper(),
        "precision": precision,
        "inputs": inputs,
        "constants": names.constants(signal.name for signal in inputs),
        "reach": reach,
        "low": low,
        "high": high,
        "rounding": BOX_ROUNDING[precision],
        "max_points": max(len(gp.values) for gp in processes),
        "lower_triangle": lambda matrix: matrix[np.tril_indices(len(matrix))],
        "max_pole_share": MAX_POLE_SHARE,
        "max_exponent": MAX_EXPONENT,
        "max_scatter_ratio": MAX_SCATTER_RATIO,
        "margin_per_distance": MARGIN_PER_DISTANCE,
        "failure_distance_ratio": FAILURE_DISTANCE_RATIO,
        "settings": settings,
        "margins": envelope.margin_of_inputs(settings),
        "tolerance": TOLERANCES[precision],
    }
    arithmetic, interface = NumberWriter("double"), NumberWriter(precision)
    files = {
        f"{name}.h": render("envelope.h", context, interface),
        f"{name}.c": render("envelope.c", context, arithmetic),
        f"{name}_test.c": render("envelope_test.c", context, interface),
    }
    multiply_adds = sum(gp.points.size + len(gp.values) * (len(gp.values) + 5) // 2 for gp in processes)
    math_calls = 2 * sum(len(gp.values) for gp in processes)
    return CSource(files, "double", arithmetic.bytes, 0, multiply_adds, math_calls)


def _test_settings(envelope: Envelope, low: Floats, high: Floats) -> Floats:
    """The same each time: around the stable points, so that they lie on both sides of the edge."""
    random = np.random.default_rng(0)
    settings = random.choice(envelope.stable_inputs, TEST_SETTINGS)
    count = len(envelope.actuators)
    anywhere = random.uniform(low[:count], high[:count], (TEST_SETTINGS, count))
    settings[:, :count] += random.uniform(0, 0.5, (TEST_SETTINGS, 1)) * (anywhere - settings[:, :count])
    return np.asarray(settings)
