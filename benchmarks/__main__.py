"""Runs the benchmarks: `python -m benchmarks [SUBJECT ...]`. A subject is a module with `run(bench)`."""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks.harness import Bench, processor_seconds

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
parser.add_argument("--earlier", type=absolute, help="the Python of an environment with an earlier hcci")
options = parser.parse_args()
if unknown := set(options.subjects) - set(SUBJECTS):
    parser.error(f"no such subject: {', '.join(unknown)}")
failed = []
for subject in options.subjects or SUBJECTS:
    print(f"\n## {subject}", flush=True)
    start, processor_start = time.perf_counter(), processor_seconds()
    with tempfile.TemporaryDirectory() as scratch:
        pythons = options.sysidentpy, options.jax_sysid, options.earlier
        bench = Bench(options.quick, options.data, Path(scratch), *pythons)
        try:
            importlib.import_module(f"benchmarks.{subject}").run(bench)
        except Exception:  # The subjects that follow are still worth their figures.
            traceback.print_exc()
            failed.append(subject)
    seconds, processor = time.perf_counter() - start, processor_seconds() - processor_start
    print(f"\n({subject} took {seconds:.0f} s, and {processor:.0f} s of processor time)", flush=True)
if failed:
    sys.exit(f"These subjects failed: {', '.join(failed)}")
