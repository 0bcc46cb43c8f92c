"""The tables of Wu (2014), rebuilt on public data: the six RBF bases, and the network tool."""

import itertools
from collections.abc import Sequence

import joblib
import numpy as np

from benchmarks.harness import Bench
from benchmarks.steady_points import Split, bosch
from hcci.identify import RBFNetwork
from hcci.identify.steady.folds import score
from hcci.identify.steady.selection import SPREAD
from hcci.identify.steady.settings import BASES, STRUCTURES


def run(bench: Bench) -> None:
    splits = [bosch(bench, seed) for seed in range(1 if bench.quick else 3)]
    _bases(bench, splits)
    for seed, split in enumerate(splits):
        _structures(bench, split, seed)


def _scores(split: Split, network: RBFNetwork) -> list[float]:
    name = split.outputs[0]
    network.fit(split.training[split.inputs], split.training[name])
    parts = split.training, split.test
    return [score(part[name].to_numpy(), network.predict(part[split.inputs]))["nmse"] for part in parts]


def _bases(bench: Bench, splits: Sequence[Split]) -> None:
    bases, runs, units = (BASES[:1], 1, 2) if bench.quick else (BASES, 10, 20)
    rows = []
    for search in ("genetic", "gradient"):
        jobs = [
            (splits[seed % 3], RBFNetwork(basis, units=units, search=search, starts=1, random_state=seed))
            for basis, seed in itertools.product(bases, range(runs))
        ]
        found = joblib.Parallel(1 if bench.quick else -1)(joblib.delayed(_scores)(*job) for job in jobs)
        for basis, scores in zip(bases, np.reshape(found, (len(bases), runs, 2)), strict=True):
            rows.append([basis, search, *scores.mean(axis=0), *scores.std(axis=0)])
    bench.table(
        f"NMSE of {splits[0].outputs[0]} ({splits[0].name}) by RBF networks of {units} centers, as in the "
        f"paper's tables 4 and 5. Each has {runs} runs, which take the splits in turn.",
        ["basis", "search", "mean, training", "mean, test", "deviation, training", "deviation, test"],
        rows,
    )


def _structures(bench: Bench, split: Split, seed: int) -> None:
    name = split.outputs[0]
    points = split.training if bench.quick else split.training.combine_first(split.test)
    points.to_csv(bench.scratch / "points.csv", index=False)
    options = ["--inputs", ",".join(split.inputs), "--outputs", name, "--model", "network_tool"]
    _, summary = bench.hcci("map", "points.csv", *options, f"--seed={seed}", *["--units", "1"] * bench.quick)
    ranking = {rank["family"]: rank for rank in summary["ranking"][name]}
    bench.table(
        f"Test NMSE of {name} ({split.name}, {len(points)} points, split 50/25/25) over ten runs, as in the "
        f"paper's table 6. `hcci map --model network_tool` with seed {seed} chose "
        f"{next(iter(ranking))}, which scores {summary['scores'][name]['nmse']:.3f} once refitted.",
        ["structure", *SPREAD],
        [[structure, *ranking[structure]["test_nmse"].values()] for structure in STRUCTURES],
    )
