"""An experiment from its config to its finished folder: the asyncio shell around the control loop."""

import asyncio
import gc
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal, Self

import can

from hcci.base.errors import InputError
from hcci.base.output import reserve_output_folder
from hcci.data.can.dbc_binding import DbcBinding
from hcci.data.run_files import CONFIG, CYCLES
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, ConfigSource, load_config
from hcci.rig.link.link import Link
from hcci.rig.loop.cycle_loop import CycleLoop
from hcci.rig.loop.planner_runner import PlannerRunner
from hcci.rig.loop.recorder import Recorder, append_note, start_folder
from hcci.rig.planners.factory import make_planner
from hcci.rig.planners.planner import Planner
from hcci.rig.replay import recorded_inputs
from hcci.rig.supervisor.inputs import Finish, Key, Plan, Start
from hcci.rig.supervisor.supervisor import Supervisor

RESUMABLE_SECTIONS = ("bus", "second_bus", "telemetry", "simulator")
"""What may change when a run is resumed. The rest has shaped the decisions in its log."""


def resumed_config(run: str | Path, overrides: Mapping[str, Any]) -> Config:
    for key in overrides:
        if key.partition(".")[0] not in RESUMABLE_SECTIONS:
            raise InputError(f"--set {key}: a resumed run can change only {', '.join(RESUMABLE_SECTIONS)}.")
    return load_config(RunFolder(run).path / CONFIG, overrides)


class Experiment:
    """A run that has been checked and is ready. Nothing is sent or written until `record`."""

    def __init__(
        self, config: Config, folder: Path, planner: Planner, job: Mapping[str, Any], *, lock_step: bool
    ) -> None:
        self.config, self.folder, self.lock_step = config, folder, lock_step
        self._layout = DbcBinding(config)
        self._supervisor, self._adviser = Supervisor(config), PlannerRunner(config, planner)
        self.control = CycleLoop(self._supervisor, self._adviser, lock_step=lock_step)
        self._start = Start(-1, planner.phase, dict(planner.conditions), job)
        self._record = 1
        self._copies: dict[str, Path] = {}
        self._logged = 0
        """The bytes in cycles.csv when a run to resume was read."""

    @classmethod
    def new(
        cls,
        config: ConfigSource,
        out: str | Path | None,
        *,
        cycles: int | None = None,
        seed: int | None = None,
        envelope: str | Path | None = None,
        sequence: str | Path | None = None,
        earlier: Sequence[str | Path] = (),
        survey_only: bool = False,
        planner: Planner | None = None,
        lock_step: bool = False,
    ) -> Self:
        """See `run_experiment`."""
        # A user's table is played to its end, unless they ask for fewer cycles.
        changes = {"cycles": cycles} if cycles is not None or sequence else {}
        config = load_config(config, changes if seed is None else changes | {"seed": seed})
        config.safe_levels  # noqa: B018 (its error must come before the planner's slow start)
        ends = config.cycles or sequence or survey_only or planner or config.excitation.until_converged
        if lock_step and not ends:
            raise InputError("cycles is not set, so this run would never end. Give --cycles.")
        folder = reserve_output_folder(Path(out) if out else None, "runs/run")
        given: dict[str, Any] = {"survey_only": survey_only, "earlier": [Path(p).absolute() for p in earlier]}
        job: dict[str, Any] = given | {"envelope": None, "sequence": None, "own_planner": bool(planner)}
        copies: dict[str, Path] = {}
        if envelope:
            job["envelope"] = "envelope.json"
            source = Path(envelope) / "envelope.json" if Path(envelope).is_dir() else Path(envelope)
            copies[job["envelope"]] = given["envelope"] = source
        if sequence:
            job["sequence"] = f"sequence{Path(sequence).suffix}"
            copies[job["sequence"]] = given["sequence"] = Path(sequence)
        planner = planner or make_planner(config, folder, **given)
        experiment = cls(config, folder, planner, job, lock_step=lock_step)
        experiment._copies = copies
        return experiment

    @classmethod
    def resumed(cls, run: str | Path, overrides: Mapping[str, Any] = {}, *, lock_step: bool = False) -> Self:
        """The rest of a run that was stopped, aborted or killed. Its planner is shown the log again."""
        folder = RunFolder(Path(run))
        config = resumed_config(run, overrides)
        size = (folder.path / CYCLES).stat().st_size
        starts = [event for event in folder.events if event["event"] == "start"]
        if not starts:
            raise InputError(f"{run}: this run never began. Start a new one with `hcci run`.")
        if folder.ending[0] in ("completed", "converged"):
            raise InputError(f"{run}: this run is complete. Refit it with `hcci fit`, or start a new one.")
        job = starts[0]["job"]
        if job["own_planner"]:
            raise InputError(f"{run}: its steps came from a planner of your own. Start a new run with that.")
        files = {key: job[key] and folder.path / job[key] for key in ("envelope", "sequence")}
        earlier = [Path(path) for path in job["earlier"]]
        planner = make_planner(config, folder.path, **files, survey_only=job["survey_only"], earlier=earlier)
        experiment = cls(config, folder.path, planner, job, lock_step=lock_step)
        experiment._record, experiment._logged = len(starts) + 1, size
        changes = ", ".join(f"{key}={value}" for key, value in overrides.items())
        experiment._catch_up(folder, "the run is resumed" + (changes and f" with {changes}"))
        return experiment

    def _catch_up(self, folder: RunFolder, reason: str) -> None:
        control, unanswered = self.control, None
        for given in recorded_inputs(folder):
            decision = self._supervisor.decide(control.state, given)
            control.state = decision.state
            if isinstance(given, Plan | Finish):
                unanswered = None
            if ask := self._adviser.observe(given, decision):
                unanswered, _ = ask()
        if unanswered:
            control.notices.append(unanswered)
        # One cycle number is left out, which is what parts two records.
        last = max(control.state.cycle, folder.events[-1]["cycle"])
        conditions = dict(self._adviser.planner.conditions)
        self._start = Start(last + 1, control.state.phase, conditions, self._start.job, reason)

    def press(self, key: Literal["pause", "skip", "stop"], reason: str = "") -> None:
        """Act as the operator. `pause` also ends a pause. Any thread may call this."""
        self.control.notices.append(Key(key, reason or f"the operator pressed {key}"))

    def note(self, event: str, reason: str) -> None:
        """Add a remark to the log, once the run is recorded."""
        state = self.control.state
        append_note(
            self.folder, {"cycle": state.cycle, "event": event, "reason": reason, "phase": state.phase}
        )

    async def record(self, buses: Sequence[can.BusABC], *, armed: bool) -> None:
        """Run the engine until control is handed back. Cancelling this stops the run in good order."""
        if len(buses) != 1 + bool(self.config.second_bus):
            raise InputError("second_bus: give run_experiment a second bus exactly if the config has one.")
        if self._record == 1:
            reserve_output_folder(
                self.folder, ""
            )  # another run may have taken it while this one was prepared
            start_folder(self.folder, self.config)
            for name, source in self._copies.items():
                shutil.copyfile(source, self.folder / name)
        elif (self.folder / CYCLES).stat().st_size != self._logged:
            raise InputError(f"{self.folder}: this run is still going. Stop it first.")
        self.control.notices.appendleft(self._start)
        if not armed:
            self.press("stop", "the run was not armed, so nothing was sent")
        with nullcontext() if self.lock_step else _prompt_interpreter():
            controlling = asyncio.create_task(asyncio.to_thread(self._control, buses, armed))
            cancelled = None
            while not controlling.done():
                self.control.feel_shell()
                try:
                    await asyncio.wait([controlling], timeout=0.2)
                except asyncio.CancelledError as error:
                    cancelled = error
                    self.press("stop", "the run was cancelled")
        controlling.result()
        if cancelled:
            raise cancelled

    def _control(self, buses: Sequence[can.BusABC], armed: bool) -> None:
        restamp = self.lock_step and not self._layout.timed
        with closing(Recorder(self.folder, self._record, lock_step=self.lock_step, restamp=restamp)) as log:
            link = Link(
                self._layout, buses, log.frames.append, armed=armed, first_cycle=self._start.cycle + 1
            )
            with closing(link):
                link.discard_backlog()
                self.control.run(link, log)


@contextmanager
def _prompt_interpreter() -> Iterator[None]:
    """Keep Python itself from delaying an answer: other threads yield sooner, and collections stay short."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)
