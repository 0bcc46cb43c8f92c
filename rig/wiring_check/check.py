"""A check of the wiring as a whole: listen, step if armed, and say what was found."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import can
from rich.console import Console
from rich.table import Table

from hcci.base.output import check_new_folder, new_folder
from hcci.data.can.dbc_binding import DbcBinding
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, ConfigSource, load_config
from hcci.rig.experiment import Experiment
from hcci.rig.link.adapters import open_buses
from hcci.rig.link.bus import Clock
from hcci.rig.wiring_check.passive import ListenResult, judge_traffic
from hcci.rig.wiring_check.step_test import judge, responses, step_table
from hcci.rig.wiring_check.traffic import record_traffic


def check_wiring(
    config: ConfigSource,
    *buses: can.BusABC,
    seconds: float = 3.0,
    armed: bool | Callable[[], bool] = False,
    out: str | Path | None = None,
    show: bool = False,
    around: Callable[[Experiment], AbstractContextManager[object]] = nullcontext,
) -> dict[str, Any]:
    """Test a config's wiring, as `hcci check` does. Unless armed it only listens.

    Args:
        config: A config, its plain data, a bundled name, or a YAML file.
        buses: The python-can bus, and the second one if the config has one. By default the config's are
            opened: for listening in listen-only mode, if the adapter has one.
        seconds: How long to listen.
        armed: If listening finds no problem, step each actuator a little, under the guards.
            A function is called at that point, and its answer decides.
        out: A new or empty folder for the run that makes the steps; by default a numbered one.
        show: Draw the live view on stderr during the steps.
        around: Given that run's `Experiment`, makes a context manager inside which it is recorded.

    Returns:
        What `--json` prints: `ok`, `problems`, `warnings`, a row of `signals` for each signal, a row of
        `steps` for each actuator, their `folder`, and `frames`, `cycles` and `other_senders`.
    """
    config = load_config(config)
    if armed:
        table = step_table(config)
        if out:
            check_new_folder(Path(out))
    result = asdict(_listen(config, buses, seconds))
    result.update(steps=[], folder=None)
    if armed and result["problems"]:
        result["warnings"].append("No step was made, and nothing was sent: fix the problems first.")
    elif armed() if callable(armed) else armed:
        with (
            new_folder(out, "runs/check") as folder,
            tempfile.TemporaryDirectory() as scratch,
            _connection(config, buses) as opened,
        ):
            sequence = Path(scratch, "steps.csv")
            table.to_csv(sequence, index=False)
            plain = load_config(config, {"excitation.until_converged": False, "operating_points": None})
            experiment = Experiment.new(
                plain, folder, sequence=sequence, lock_step=isinstance(opened[0], Clock)
            )
            with around(experiment):
                experiment.record_blocking(opened, armed=True, show=show)
        _add_steps(result, RunFolder(folder), config)
    return {"ok": not result["problems"]} | result


def _connection(
    config: Config, buses: Sequence[can.BusABC], *, listen_only: bool = False
) -> AbstractContextManager[Sequence[can.BusABC]]:
    return nullcontext(buses) if buses else open_buses(config, listen_only=listen_only)


def _listen(config: Config, buses: Sequence[can.BusABC], seconds: float) -> ListenResult:
    binding = DbcBinding(config)
    with _connection(config, buses, listen_only=True) as opened:
        traffic = record_traffic(binding, opened, seconds)
    if buses or not traffic.unacknowledged:
        return judge_traffic(traffic, binding, config)
    # Whole frames were read, so the bit rate is right and the adapter can do no harm.
    with open_buses(config) as opened:
        result = judge_traffic(record_traffic(binding, opened, seconds), binding, config)
    result.warnings.append("No other node acknowledges frames, so the adapter had to leave listen-only mode.")
    return result


def _add_steps(result: dict[str, Any], run: RunFolder, config: Config) -> None:
    result["folder"] = str(run.path)
    outcome, reason = run.ending
    interruptions = run.events_of("skip", "recover", "pause")
    if outcome != "completed":
        result["problems"].append(f"The steps ended early ({outcome}): {reason}.")
    elif interruptions:
        result["problems"].append(f"A step from the safe point was cut short: {interruptions[0]['reason']}.")
    else:
        step_responses = responses(run, config)
        problems, warnings = judge(step_responses, config)
        result["steps"] = [asdict(response) for response in step_responses]
        result["problems"] += problems
        result["warnings"] += warnings


def check_lines(result: Mapping[str, Any]) -> list[str]:
    """The result of `check_wiring` for a person."""
    heard = f"Heard {result['frames']:,} frames and {result['cycles']:,} whole cycles."
    lines = [*_signal_table(result["signals"]), "", heard]
    if result["cycles"] and not result["other_senders"]:
        lines.append("No other node sends the rig's messages.")

    units = {signal["name"]: signal["unit"] for signal in result["signals"]}
    lines += [_step_line(step, units) for step in result["steps"]]
    lines += [f"Warning: {text}" for text in result["warnings"]]
    lines += [f"Problem: {text}" for text in result["problems"]]
    if result["folder"]:
        lines.append(f"The steps are logged in {result['folder']}.")
    if result["ok"]:
        rest = "" if result["steps"] else " Nothing was sent. --step measures direction and latency."
        lines.append(f"The check passed.{rest}")
    return lines


def _signal_table(signals: Sequence[Mapping[str, Any]]) -> list[str]:
    header = "Signal", "From", "Per second", "Lowest", "Median", "Highest", "Unit", ""
    table = Table(*header, box=None, pad_edge=False)
    for signal in signals:
        numbers = (signal[key] for key in ("per_second", "lowest", "median", "highest"))
        cells = ("–" if number is None else f"{number:.5g}" for number in numbers)
        verdict = "PROBLEM" if signal["problem"] else "ok"
        table.add_row(
            signal["name"],
            signal["signal"],
            *cells,
            signal["unit"],
            verdict if signal["count"] else "MISSING",
        )
    console = Console(width=1000, color_system=None, markup=False, emoji=False)
    with console.capture() as capture:
        console.print(table)
    return [line.rstrip() for line in capture.get().splitlines()]


def _step_line(step: Mapping[str, Any], units: Mapping[str, str]) -> str:
    name, source = step["actuator"], step["latency_from"]
    moves = [
        f"{'echo' if key == name else key} {change:+.3g} {units.get(key, '')}".strip()
        for key, change in step["changes"].items()
    ]
    latency = f"; latency {step['latency']}, by {'echo' if source == name else source}" if source else ""
    return f"{name} {step['step']:+.3g} {step['unit']}: {', '.join(moves) or 'no answer'}{latency}."
