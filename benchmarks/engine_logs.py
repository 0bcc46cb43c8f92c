"""`hcci fit` with its defaults on two real engines' public logs, against boosted trees and jax-sysid."""

import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import Bench, processor_seconds
from hcci.base.arrays import Floats
from hcci.identify import load_model
from hcci.identify.dynamic.metrics import geometric_mean, rms
from hcci.identify.dynamic.settings import WARMUP

SEEDS = (0, 1, 2)
BOSCH_INPUTS = ["speed", "load", "lambda", "ignition", "fuel_cut"]
BOSCH_OUTPUTS = ["pn", "co", "co2", "hc", "nox", "o2", "t_manifold", "t_catalyst"]
ALBERTA_INPUTS = ["mabx_DOImain", "mabx_P2M", "mabx_SOImain", "mabx_DOI_H2"]
ALBERTA_OUTPUTS = ["fpga_lastCycle_IMEP", "fpga_lastCycle_agMFB50"]
INTERVAL_SCORES = ["bias", "all rows", "lowest fifth", "2nd", "3rd", "4th", "highest fifth"]
Tables = Sequence[pd.DataFrame]


def run(bench: Bench) -> None:
    if bench.data:
        bosch(bench, bench.data / "bosch-gengine1")
        alberta(bench, bench.data / "alberta-h2df" / "test_502.csv")
    else:
        print("\nThis needs the public data sets: give their folder with --data.")


def bosch(bench: Bench, folder: Path, seeds: Sequence[int] = SEEDS) -> None:
    training, test = (
        [pd.read_parquet(path) for path in sorted((folder / part).glob("*.parquet"))]
        for part in ("train", "test")
    )
    if bench.quick:
        training, test = [training[0][:1000]], [test[0][:500]]
    logs = Logs(bench, training, test, BOSCH_INPUTS, BOSCH_OUTPUTS)
    peer, *seconds = timed(logs.boosted_bank)
    rows = [["LightGBM on a filter bank", *rms(logs.truth - peer), 1.0, *seconds]]
    for seed in seeds[: 1 if bench.quick else None]:
        predicted, *seconds = timed(partial(logs.hcci, seed))
        errors = rms(logs.truth - predicted)
        rows.append(
            [f"hcci, seed {seed}", *errors, geometric_mean(errors / rms(logs.truth - peer)), *seconds]
        )
    header = ["model", *BOSCH_OUTPUTS, "geometric mean / LightGBM", "seconds", "processor seconds"]
    bench.table(
        "Bosch gasoline engine 1: free-run RMSE on its test records, in standard deviations", header, rows
    )
    logs.show_intervals()


def alberta(bench: Bench, path: Path, seeds: Sequence[int] = SEEDS) -> None:
    log = pd.read_csv(path, usecols=ALBERTA_INPUTS + ALBERTA_OUTPUTS)
    log[ALBERTA_OUTPUTS[0]] /= 1e5  # Pa to bar
    training, test = log[200 : 1200 if bench.quick else 20_000], log[20_000:]
    logs = Logs(bench, [training], [test], ALBERTA_INPUTS, ALBERTA_OUTPUTS)
    # The logger repeats its last CA50 when a reading fails.
    logs.truth[test[ALBERTA_OUTPUTS[1]].diff()[WARMUP:] == 0, 1] = np.nan
    fits: dict[str, Callable[[], Floats]] = {"LightGBM on a filter bank": logs.boosted_bank}
    if bench.jax_sysid:
        fits["jax-sysid"] = partial(logs.jax_sysid, bench.jax_sysid)
    fits |= {f"hcci, seed {seed}": partial(logs.hcci, seed) for seed in seeds[: 1 if bench.quick else None]}
    rows = []
    for name, fit in fits.items():
        predicted, *seconds = timed(fit)
        rows.append([name, *rms(logs.truth - predicted), *seconds])
    header = ["model", "IMEP, bar", "CA50 without repeated readings, deg", "seconds", "processor seconds"]
    bench.table(
        "Alberta hydrogen-diesel log: trained on rows 200:20000, free-run RMSE on the rest", header, rows
    )
    logs.show_intervals()


class Logs:
    """One engine's records. Each tool gives its free run on the test records, after their warm-ups."""

    def __init__(
        self, bench: Bench, training: Tables, test: Tables, inputs: list[str], outputs: list[str]
    ) -> None:
        self.bench, self.training, self.test = bench, training, test
        self.inputs, self.outputs = inputs, outputs
        self.truth = np.vstack([table[outputs][WARMUP:] for table in test]).astype(float)
        self.intervals: list[list[object]] = []

    def hcci(self, seed: int) -> Floats:
        folder = self.bench.scratch / f"{self.outputs[0]}-{seed}"
        folder.mkdir()
        paths = [folder / f"{number}.parquet" for number in range(len(self.training) + len(self.test))]
        for path, table in zip(paths, [*self.training, *self.test], strict=True):
            table.to_parquet(path, index=False)
        tests = [part for path in paths[len(self.training) :] for part in ("--test", path)]
        signals = "--inputs", ",".join(self.inputs), "--outputs", ",".join(self.outputs)
        options = "--seed", seed, "--model", "arx" if self.bench.quick else "auto", "--out", folder / "fit"
        self.bench.hcci("fit", *paths[: len(self.training)], *tests, *signals, *options)
        model = load_model(folder / "fit")
        details = pd.concat([model.predict(table, details=True)[WARMUP:] for table in self.test])
        for name, measured in zip(self.outputs, self.truth.T, strict=True):
            self.intervals.append([name, seed, *interval_scores(details, name, measured)])
        return details[[f"{name}_predicted" for name in self.outputs]].to_numpy()

    def show_intervals(self) -> None:
        header = ["output", "seed", *INTERVAL_SCORES]
        self.bench.table(
            "Test rows inside the 95% intervals, by the level of the prediction", header, self.intervals
        )

    def boosted_bank(self) -> Floats:
        """200 trees with LightGBM's defaults."""
        import lightgbm

        seen, unseen = (
            np.vstack([_filter_bank(table[self.inputs].to_numpy(float))[WARMUP:] for table in tables])
            for tables in (self.training, self.test)
        )
        targets = np.vstack([table[self.outputs][WARMUP:] for table in self.training])
        forests = [lightgbm.train({"verbose": -1}, lightgbm.Dataset(seen, y), 200) for y in targets.T]
        return np.column_stack([forest.predict(unseen) for forest in forests])

    def jax_sysid(self, python: Path) -> Floats:
        """It takes one record. It is told that the outputs answer the inputs of the row before."""
        (training,), (test,) = self.training, self.test
        mean, spread = training.mean(), training.std()
        seen, unseen = ((table - mean) / spread for table in (training, test))
        given, result = self.bench.scratch / "jax.npz", self.bench.scratch / "jax.npy"
        arrays = {
            "u": seen[self.inputs][:-1],
            "y": seen[self.outputs][1:],
            "test_u": unseen[self.inputs][:-1],
        }
        np.savez(given, **arrays, epochs=20 if self.bench.quick else 2000)
        subprocess.run(
            [python, Path(__file__).with_name("jax_peer.py"), given, result], check=True, capture_output=True
        )
        return np.asarray(
            np.load(result)[WARMUP - 1 :] * spread[self.outputs].to_numpy() + mean[self.outputs].to_numpy()
        )


def interval_scores(details: pd.DataFrame, name: str, measured: Floats) -> list[object]:
    """The `INTERVAL_SCORES` of an output, from what `predict(details=True)` gave."""
    columns = details[[f"{name}_{kind}" for kind in ("predicted", "lower", "upper")]].to_numpy()
    scored = np.isfinite(measured + columns[:, 0])
    (predicted, lower, upper), measured = columns[scored].T, measured[scored]
    inside = (lower <= measured) & (measured <= upper)
    parts = [inside, *np.array_split(inside[np.argsort(predicted)], 5)]
    return [np.mean(predicted - measured), *(f"{part.mean():.1%}" for part in parts)]


def _filter_bank(inputs: Floats) -> Floats:
    rows = np.arange(len(inputs))
    lagged = [inputs[np.maximum(rows - lag, 0)] for lag in (0, 1, 2, 4, 8, 16)]
    rates = 1 / np.array([3, 10, 30, 100, 300, 1000])
    return np.hstack(
        lagged + [lfilter([rate], [1, rate - 1], inputs - inputs[0], axis=0) + inputs[0] for rate in rates]
    )


def timed(fit: Callable[[], Floats]) -> tuple[Floats, float, float]:
    """The result, with its wall-clock and processor seconds."""
    wall, processor = time.perf_counter(), processor_seconds()
    return fit(), time.perf_counter() - wall, processor_seconds() - processor
