"""Reading each format, against the call that a user of its library would write."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, spread
from hcci.base.yaml_loader import parse_yaml
from hcci.identify import InputError, read_table, write_table

REPEATS = 5
Case = tuple[str, Callable[[], object], str, Callable[[], object]]


def _log(rows: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(5, 2, (rows, 8)).round(4)
    return pd.DataFrame(values).add_prefix("signal_").rename_axis("cycle").reset_index()


def _text(folder: Path, rows: int) -> Iterator[Case]:
    clean, saved = folder / f"clean-{rows}.csv", folder / f"saved-{rows}.csv"
    write_table(_log(rows), clean)
    yield f"clean CSV, {rows:,} rows", partial(read_table, clean), "pandas", partial(pd.read_csv, clean)
    names, body = clean.read_text().replace(",", ";").replace(".", ",").split("\n", 1)
    saved.write_text(f"Test 7\n{names}\n-{';bar' * 8}\n{body}{rows};4,", "utf-8-sig", newline="\r\n")
    told: dict[str, Any] = {"sep": ";", "decimal": ",", "skiprows": [0, 2], "nrows": rows}
    yield (
        f"CSV with a title, units, decimal commas and a torn line, {rows:,} rows",
        partial(read_table, saved),
        "pandas, told all that",
        partial(pd.read_csv, saved, **told),
    )


def _binary(folder: Path, rows: int) -> Iterator[Case]:
    import asammdf
    from scipy.io import loadmat, savemat

    log, size = _log(rows), f"{rows:,} rows"
    log.to_excel(book := folder / "log.xlsx", index=False)
    yield f"xlsx, {size}", partial(read_table, book), "pandas (default)", partial(pd.read_excel, book)
    calamine = partial(pd.read_excel, book, engine="calamine")
    yield f"xlsx, {size}", partial(read_table, book), "pandas (calamine)", calamine
    log.to_parquet(parquet := folder / "log.parquet")
    yield f"Parquet, {size}", partial(read_table, parquet), "pandas", partial(pd.read_parquet, parquet)
    savemat(mat := folder / "log.mat", {name: log[name].to_numpy() for name in log}, do_compression=True)
    yield f"MAT v7, {size}", partial(read_table, mat), "scipy", partial(loadmat, mat)
    cycles, fast = np.arange(rows) * 0.048, np.arange(0, rows * 0.048, 0.01)
    with asammdf.MDF() as mdf:
        mdf.append([asammdf.Signal(log[name].to_numpy(), cycles, name=name) for name in log])
        mdf.append([asammdf.Signal(np.sin(fast), fast, name="speed")])
        measured = mdf.save(folder / "log.mf4")

    def resample() -> object:
        with asammdf.MDF(measured) as mdf:
            return mdf.to_dataframe(raster="cycle")

    yield f"MDF 4 at two rates, {size}", partial(read_table, measured), "asammdf, interpolating", resample


def _can(bench: Bench, cycles: int) -> Iterator[Case]:
    import can
    import cantools

    (bench.scratch / "hold.csv").write_text(f"fuel_mass,ivo,evc,hold\n9.5,103,-98,{cycles}\n")
    bench.hcci("run", "simulated", "--sequence", "hold.csv", "--no-fit", "--out", "run")
    frames = bench.scratch / "run" / "frames.log"

    def decode() -> object:
        database: Any = cantools.database.load_file(frames.with_name("reference.dbc"))
        with can.LogReader(frames) as log:
            return [database.decode_message(frame.arbitration_id, frame.data) for frame in log]

    yield f"candump, {cycles:,} cycles", partial(read_table, frames), "cantools, decoding only", decode
    if bench.data:
        import asammdf

        raw = bench.data / "canedge-j1939" / "00000001.MF4"
        dbc = next(raw.parent.glob("*.dbc"))

        def extract() -> object:
            with asammdf.MDF(raw) as mdf:
                return mdf.extract_bus_logging({"CAN": [(dbc, 0)]}).to_dataframe()

        yield "CANedge MF4, J1939", partial(read_table, raw, dbc=dbc), "asammdf", extract


def _refusal(job: Callable[[], object]) -> None:
    try:
        job()
    except InputError:
        return
    raise RuntimeError("an input past a limit was accepted")


def run(bench: Bench) -> None:
    logging.getLogger("hcci").setLevel(logging.WARNING)
    usual, large = (300, 3000) if bench.quick else (30_000, 1_000_000)
    rows = []
    for cases in (
        _text(bench.scratch, usual),
        _text(bench.scratch, large),
        _binary(bench.scratch, usual),
        _can(bench, usual // 3),
    ):
        for name, ours, peer, theirs in cases:
            ours(), theirs()  # the first call of each imports its library
            pairs = [(bench.seconds(ours), bench.seconds(theirs)) for _ in bench.repeats(REPEATS)]
            mine, other = np.transpose(pairs)
            rows.append((name, spread(mine), peer, spread(other), spread(mine / other)))
    bench.table(
        "read_table with no options but the DBC, on a counter and 8 signals: seconds, as the median and "
        f"range of {REPEATS} repeats in turn",
        ("file", "hcci", "peer", "its seconds", "hcci ÷ peer"),
        rows,
    )

    def converting(size: int, *options: str) -> str:
        return spread(bench.hcci("convert", f"clean-{size}.csv", *options)[0] for _ in bench.repeats(3))

    bench.table(
        "hcci convert on the clean CSV, as a process of its own: seconds, in 3 repeats",
        ("rows", "--list", "--out"),
        [(n, converting(n, "--list"), converting(n, "--out=out.csv", "--overwrite")) for n in (usual, large)],
    )
    (wide := bench.scratch / "wide.csv").write_text("1," * 1_000_000)
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    refused = {
        "a million columns": partial(read_table, wide),
        "YAML nested 500,000 deep": partial(parse_yaml, "[" * 500_000, "config"),
        "YAML whose aliases double 60 times": partial(parse_yaml, aliases, "config"),
    }
    bench.table(
        "Input past a limit: seconds until it is refused",
        ("input", "seconds"),
        [(name, spread(bench.times(partial(_refusal, job), 3))) for name, job in refused.items()],
    )
