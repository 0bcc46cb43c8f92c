"""A check of the wiring as a whole: listen, step if armed, and say what was found."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import can

from hcci.base.output import reserve_output_folder
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, load_config
from hcci.rig.experiment import Experiment
from hcci.rig.link.bus import Clock
from hcci.rig.wiring_check.passive import listen
from hcci.rig.wiring_check.step_test import judge, responses, step_table


def check_wiring(
    config: Config | str | Path,
    *buses: can.BusABC,
    seconds: float = 3.0,
    armed: bool | Callable[[], bool] = False,
    out: str | Path | None = None,
    show: bool = False,
    around: Callable[[Experiment], AbstractContextManager[object]] = nullcontext,
) -> dict[str, Any]:
    """Listen to a bus, and to the config's second one if it has one. Returns what `--json` prints.

    Only if `armed`, and if listening found no problem, each actuator is then stepped under the guards,
    as a run in the folder `out`. `armed` may be a function that asks then. The run is recorded inside the
    context `around`, with the live view if `show`.
    """
    config = load_config(config)
    if armed:
        table, folder = step_table(config), reserve_output_folder(Path(out) if out else None, "runs/check")
    found = asdict(listen(config, buses, seconds))
    found.update(steps=[], folder=None)
    if armed and found["problems"]:
        found["warnings"].append("No step was made, and nothing was sent: mend the problems first.")
    elif armed() if callable(armed) else armed:
        with tempfile.TemporaryDirectory() as scratch:
            table.to_csv(sequence := Path(scratch, "steps.csv"), index=False)
            plain = load_config(config, {"excitation.until_converged": False})
            experiment = Experiment.new(
                plain, folder, sequence=sequence, lock_step=isinstance(buses[0], Clock)
            )
            with around(experiment):
                experiment.record_blocking(buses, armed=True, show=show)
        _add_steps(found, RunFolder(folder), config)
    return {"ok": not found["problems"]} | found


def _add_steps(found: dict[str, Any], run: RunFolder, config: Config) -> None:
    found["folder"] = str(run.path)
    outcome, reason = run.ending
    cut = [event for event in run.events if event["event"] in ("skip", "recover", "pause")]
    if outcome != "completed":
        found["problems"].append(f"The steps ended early ({outcome}): {reason}.")
    elif cut:
        found["problems"].append(f"A step from the safe point was cut short: {cut[0]['reason']}.")
    else:
        answers = responses(run, config)
        problems, warnings = judge(answers, config)
        found["steps"] = [asdict(answer) for answer in answers]
        found["problems"] += problems
        found["warnings"] += warnings


def check_lines(found: Mapping[str, Any]) -> list[str]:
    """The result of `check_wiring` for a person."""
    rows: list[Sequence[str]] = [("Signal", "From", "Per second", "Lowest", "Median", "Highest", "Unit", "")]
    for heard in found["signals"]:
        numbers = (heard[key] for key in ("per_second", "lowest", "median", "highest"))
        cells = ("–" if number is None else f"{number:.5g}" for number in numbers)
        verdict = "MISSING" if not heard["count"] else "PROBLEM" if heard["problem"] else "ok"
        rows.append((heard["name"], heard["signal"], *cells, heard["unit"], verdict))
    lines = [*_aligned(rows), "", f"Heard {found['frames']:,} frames and {found['cycles']:,} whole cycles."]
    if found["frames"] and not found["other_senders"]:
        lines.append("No other node sends the rig's messages.")

    units = {heard["name"]: heard["unit"] for heard in found["signals"]}
    for step in found["steps"]:
        name, source = step["actuator"], step["latency_from"]
        moves = [
            f"{'echo' if key == name else key} {change:+.3g} {units.get(key, '')}".strip()
            for key, change in step["changes"].items()
        ]
        latency = f"; latency {step['latency']}, by {'echo' if source == name else source}" if source else ""
        lines.append(
            f"{name} {step['step']:+.3g} {step['unit']}: {', '.join(moves) or 'no answer'}{latency}."
        )
    lines += [f"{kind.title()}: {text}" for kind in ("warning", "problem") for text in found[f"{kind}s"]]
    if found["folder"]:
        lines.append(f"The steps are logged in {found['folder']}.")
    if found["ok"]:
        rest = "" if found["steps"] else " Nothing was sent. --step measures direction and latency."
        lines.append(f"The check passed.{rest}")
    return lines


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
