"""Runs the benchmarks: `python -m benchmarks [SUBJECT ...]`. A subject is a module with `run(bench)`."""

import argparse
import importlib
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Bench

SUBJECTS = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef run(bench" in path.read_text("utf-8")
)


def absolute(path: str) -> Path:
    return Path(path).absolute()


parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("subjects", nargs="*", help=f"any of: {', '.join(SUBJECTS)}; all by default")
parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that everything runs")
parser.add_argument("--data", type=absolute, help="the folder of public data sets")
parser.add_argument("--sysidentpy", type=absolute, help="the Python of an environment with SysIdentPy")
parser.add_argument("--jax-sysid", type=absolute, help="the Python of an environment with jax-sysid")
options = parser.parse_args()
if unknown := set(options.subjects) - set(SUBJECTS):
    parser.error(f"no such subject: {', '.join(unknown)}")
for subject in options.subjects or SUBJECTS:
    print(f"\n## {subject}", flush=True)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.quick, options.data, Path(scratch), options.sysidentpy, options.jax_sysid)
        importlib.import_module(f"benchmarks.{subject}").run(bench)
    print(f"\n({subject} took {time.perf_counter() - start:.0f} s)", flush=True)
