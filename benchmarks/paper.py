"""`hcci run paper` beside Tables 3 and 4 of Janakiraman, Sterniak and Assanis (2012)."""

from benchmarks.harness import Bench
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


def run(bench: Bench) -> None:
    # The paper's grid takes as long on few cycles as the whole quick run may.
    quick = ("--cycles", 600, "--set", "model.model=svr") if bench.quick else ()
    seconds, summary = bench.hcci("run", "paper", *bench.survey_options, "--out", "run", *quick)
    model, structure = load_model(bench.scratch / "run"), summary["structure"]
    assert isinstance(model, DynamicModel)
    found = []
    for signal, machine in zip(model.outputs, structure["machines"], strict=True):
        scores = summary["scores"][signal.name]
        found.append(machine | scores | {"scaled_test_mse": (scores["one_step_rmse"] * signal.gain) ** 2})
    bench.table(
        "`hcci run paper` on the simulator, beside the paper's real engine. Scaled errors are of one step, "
        "with each output scaled to [−1, 1]; each RMSE is on the test rows, in bar and degrees",
        ["", "NMEP, paper", "NMEP, here", "CA50, paper", "CA50, here"],
        [
            [key.replace("_", " "), nmep, found[0][key], ca50, found[1][key]]
            for key, (nmep, ca50) in PUBLISHED.items()
        ],
    )
    bench.table(
        "The same run as a whole",
        ["", "paper", "here"],
        [
            ["cycles", "nearly 30,000", summary["cycles"]],
            ["cycles removed, %", "about 30", 100 * (1 - summary["usable_cycles"] / summary["cycles"])],
            ["fits in the search", None, structure["fits"]],
            ["of these, stopped at the cap on steps", None, structure["capped_fits"]],
            ["seconds for survey, experiment, search and report", None, seconds],
        ],
    )
