"""`hcci run paper` beside Tables 3 and 4 of Janakiraman, Sterniak and Assanis (2012)."""

from typing import Any

import pandas as pd

from benchmarks.harness import Bench, spread
from hcci.identify import DynamicModel, load_model

PUBLISHED = {
    "order": (1, 1),
    "C": (1, 1),
    "gamma": (1, 1),
    "nu": (0.1, 0.2),
    "scaled_training_mse": (0.0031, 0.0085),
    "scaled_test_mse": (0.0042, 0.0103),
    "sparseness": (0.1261, 0.2283),
    "support_vectors": (1892, 3425),
    "one_step_rmse": (None, None),
    "free_run_rmse": (None, None),
}
"""For NMEP and CA50. The paper gives no unit for its errors, and shows its free run only in figures."""
SEEDS = 3


def run(bench: Bench) -> None:
    runs = [_one_seed(bench, seed) for seed in bench.repeats(SEEDS)]
    nmep, ca50, whole = (pd.DataFrame(part) for part in zip(*runs, strict=True))
    bench.table(
        f"`hcci run paper` on the simulator with {len(runs)} seeds, beside the paper's real engine. Scaled "
        "errors are of one step, with each output scaled to [−1, 1]. Each RMSE is on the test rows, in bar "
        "and degrees",
        ["", "NMEP, paper", "NMEP, here", "CA50, paper", "CA50, here"],
        [
            [key.replace("_", " "), published[0], spread(nmep[key]), published[1], spread(ca50[key])]
            for key, published in PUBLISHED.items()
        ],
    )
    published_whole = {"cycles": "nearly 30,000", "cycles removed, %": "about 30"}
    bench.table(
        "The same runs as a whole",
        ["", "paper", "here"],
        [[key, published_whole.get(key), spread(whole[key])] for key in whole],
    )


def _one_seed(bench: Bench, seed: int) -> list[dict[str, Any]]:
    """The figures of each output, and then those of the whole run."""
    # The paper's grid takes as long on few cycles as the whole quick run may.
    quick = ("--cycles", 600, "--set", "model.model=svr") if bench.quick else ()
    seconds, summary = bench.hcci("run", "paper", *bench.survey_options, f"--seed={seed}", *quick)
    model, structure = load_model(bench.scratch / summary["folder"]), summary["structure"]
    assert isinstance(model, DynamicModel)
    found = []
    for signal, machine in zip(model.outputs, structure["machines"], strict=True):
        scores = summary["scores"][signal.name]
        found.append(machine | scores | {"scaled_test_mse": (scores["one_step_rmse"] * signal.gain) ** 2})
    whole = {
        "cycles": summary["cycles"],
        "cycles removed, %": 100 * (1 - summary["usable_cycles"] / summary["cycles"]),
        "fits in the search": structure["fits"],
        "of these, stopped at the cap on steps": structure["capped_fits"],
        "seconds for survey, experiment, search and report": seconds,
    }
    return [*found, whole]
