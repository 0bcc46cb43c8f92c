import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

from hcci.identify import fit_map


@pytest.fixture(scope="session")
def analytic():
    """Maps formulas over a box, from a space-filling plan with the box's corners."""

    def build(box, model="quadratic", count=64, noise=0.0, where=None, **formulas):
        corners = np.reshape(np.meshgrid(*[[0, 1]] * len(box)), (len(box), -1)).T
        plan = np.vstack([corners, qmc.Sobol(len(box), seed=0).random(count)])
        table = pd.DataFrame(qmc.scale(plan, *np.transpose(list(box.values()))), columns=list(box))
        table = table.query(where) if where else table
        rng = np.random.default_rng(0)
        outputs = {
            name: table.eval(text) + rng.normal(0, noise, len(table)) for name, text in formulas.items()
        }
        return fit_map(table.assign(**outputs), inputs=list(box), outputs=list(formulas), model=model)

    return build


@pytest.fixture(scope="session")
def engine(analytic):
    """The best spark is 10 + speed / 200 − 2 · load, and the best ivo 100 + load."""
    box = {"speed": (1000, 4000), "load": (-1, 6), "spark": (0, 35), "ivo": (80, 130)}
    bsfc = "240 + (spark - 10 - speed / 200 + 2 * load) ** 2 / 10 + (ivo - 100 - load) ** 2 / 50"
    return analytic(box, count=128, bsfc=bsfc, nox="spark + 3 * load")
