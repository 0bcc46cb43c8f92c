"""An experiment from its config to its finished folder: prepare it, record it, and report it."""

import asyncio
import gc
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import can
from threadpoolctl import threadpool_limits

from hcci.base.errors import InputError
from hcci.base.output import check_new_folder
from hcci.base.progress import Progress, silent
from hcci.base.windows import real_time
from hcci.data.can.dbc_binding import DbcBinding
from hcci.data.run_files import CONFIG, CYCLES, ENVELOPE, USING
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, ConfigSource, load_config
from hcci.rig.link.bus import Clock
from hcci.rig.link.link import Link
from hcci.rig.loop.cycle_loop import CycleLoop
from hcci.rig.loop.planner_runner import PlannerRunner
from hcci.rig.loop.recorder import Recorder, append_note, start_folder
from hcci.rig.monitor.monitor import monitor
from hcci.rig.planners.campaign.planner import Campaign
from hcci.rig.planners.factory import make_planner
from hcci.rig.planners.planner import Planner
from hcci.rig.report.postprocess import conclude
from hcci.rig.resume import History, read_history, restore_planner
from hcci.rig.supervisor.inputs import KeyName, RunProgress, Start, SupervisorInput
from hcci.rig.supervisor.supervisor import Supervisor
from hcci.rig.tracking.setup import TrackingSetup
from hcci.rig.tracking.tracker import Tracker

RESUMABLE_SECTIONS = ("bus", "second_bus", "telemetry", "simulator")
"""What may change when a run is resumed. The rest has shaped the decisions in its log."""
POLL_S = 0.2
"""How often a thread that waits for the cycle loop wakes up."""


async def run_experiment(
    config: ConfigSource,
    bus: can.BusABC,
    out: str | Path,
    *,
    armed: bool = False,
    second_bus: can.BusABC | None = None,
    cycles: int | None = None,
    seed: int | None = None,
    envelope: str | Path | None = None,
    sequence: str | Path | None = None,
    track: str | Path | None = None,
    using: str | Path | None = None,
    earlier: Sequence[str | Path] = (),
    survey_only: bool = False,
    planner: Planner | None = None,
    fit: bool = True,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run an experiment over any python-can bus, as `hcci run` does. Cancelling stops it in good order.

    Args:
        config: A YAML file, a bundled name, a dictionary or a `Config`.
        bus: The open bus to the engine's controller.
        out: The run folder to write. It must be new or empty.
        armed: Take control of the engine. Nothing is sent without it.
        second_bus: The open bus for the config's `second_bus`, if it has one.
        cycles: Engine cycles to run after the survey, instead of the config's.
        seed: Of the sequence, instead of the config's.
        envelope: An envelope.json or its folder, which replaces the survey.
        sequence: A table of steps to play, with a column for each actuator.
        track: A table of targets for a predictive controller to follow, with a column for each output.
        using: That controller's model: a model.json, or its folder. No model is fitted to such a run.
        earlier: Run folders of this engine, from which the risk of a step is learned.
        survey_only: Stop after the survey.
        planner: Your own source of steps, instead of the survey and the excitation.
        fit: Fit the config's model at the end.
        progress: Is told how far the fit has come.

    Returns:
        The content of the run's summary.json. Its `outcome` and `reason` say how the run ended.

    Example:
        summary = await run_experiment("my-cell.yaml", bus, "runs/monday", armed=True)
    """
    experiment = await asyncio.to_thread(
        Experiment.new,
        config,
        out,
        cycles=cycles,
        seed=seed,
        envelope=envelope,
        sequence=sequence,
        track=track,
        using=using,
        earlier=earlier,
        survey_only=survey_only,
        planner=planner,
        lock_step=isinstance(bus, Clock),
    )
    try:
        await experiment.record([bus, second_bus] if second_bus else [bus], armed=armed)
    except asyncio.CancelledError:
        await asyncio.to_thread(conclude, experiment.folder, fit=False)
        raise
    return await asyncio.to_thread(conclude, experiment.folder, fit=fit, progress=progress)


class Experiment:
    """A run that is checked and ready, from `new` or `resumed`. Nothing is sent or written until `record`.

    Attributes:
        config: The run's config.
        folder: Where it is recorded.
        loop: Its cycle loop, whose `state` may be read while it runs.
        tracking: What a closed-loop run is made from, and otherwise None.
    """

    def __init__(
        self,
        config: Config,
        folder: Path,
        source: Planner | TrackingSetup,
        job: Mapping[str, Any],
        *,
        lock_step: bool,
    ) -> None:
        self.config = config
        self.folder = folder
        self._binding = DbcBinding(config, config.asked_ranges)
        self.tracking: TrackingSetup | None = None
        self._tracker: Tracker | None = None
        if isinstance(source, TrackingSetup):
            self.tracking, self._tracker = source, source.tracker(lock_step=lock_step)
            source = self._tracker.planner
        self._planner_runner = PlannerRunner(config, source)
        self.loop = CycleLoop(Supervisor(config), self._planner_runner, self._tracker, lock_step=lock_step)
        self._start = Start(-1, source.phase, {}, job, progress=RunProgress())
        self._history: History | None = None
        """What the planner of a resumed run is shown again, once the run is armed."""
        self._record_number = 1
        """Goes up each time that the run is resumed."""
        self._files_to_copy: dict[str, Path] = {}
        self._logged_bytes = 0
        """The size of cycles.csv when a run to resume was read."""

    @classmethod
    def new(
        cls,
        config: ConfigSource,
        out: str | Path,
        *,
        cycles: int | None = None,
        seed: int | None = None,
        envelope: str | Path | None = None,
        sequence: str | Path | None = None,
        track: str | Path | None = None,
        using: str | Path | None = None,
        earlier: Sequence[str | Path] = (),
        survey_only: bool = False,
        planner: Planner | None = None,
        lock_step: bool = False,
    ) -> Self:
        """Prepare a run. The parameters are those of `run_experiment`, except for one.

        Args:
            lock_step: The bus is a `LockStepBus`, whose engine waits for each command.
        """
        overrides: dict[str, int | None] = {}
        if cycles is not None or sequence or track:  # without `cycles`, a table is played to its end
            overrides["cycles"] = cycles
        if seed is not None:
            overrides["seed"] = seed
        config = load_config(config, overrides)
        config.require_safe_point()
        if bool(track) != bool(using):
            raise InputError(
                "--track and --using go together: a table of targets, and the model to follow it."
            )
        if track and (sequence or earlier):
            raise InputError("--track goes with neither --sequence nor --earlier.")
        sources = {"sequence": sequence, "track": track, "planner": planner, "survey_only": survey_only}
        given = [name for name, source in sources.items() if source]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each decide the run's steps. Give only one.")
        steps_given = bool(track or sequence or planner)
        _check_job(config, steps_given=steps_given, survey_only=survey_only, lock_step=lock_step)
        folder = Path(out)
        check_new_folder(folder)

        envelope = Path(envelope) if envelope else None
        if envelope and envelope.is_dir():
            envelope /= ENVELOPE
        sequence = Path(sequence) if sequence else None
        earlier_runs = [Path(path).absolute() for path in earlier]
        # Logged with the start event, from which `resumed` makes the same planner again.
        job: dict[str, Any] = {
            "survey_only": survey_only,
            "earlier": earlier_runs,
            "envelope": ENVELOPE if envelope else None,
            "sequence": f"sequence{sequence.suffix}" if sequence else None,
            "own_planner": bool(planner),
        }
        if track and using:
            setup = TrackingSetup.read(config, Path(track), Path(using), envelope)
            job |= {"envelope": ENVELOPE, "track": setup.table_name}
            return cls(config, folder, setup, job, lock_step=lock_step)
        planner = planner or make_planner(
            config,
            folder,
            envelope=envelope,
            sequence=sequence,
            survey_only=survey_only,
            earlier=earlier_runs,
        )
        experiment = cls(config, folder, planner, job, lock_step=lock_step)
        if envelope:
            experiment._files_to_copy[job["envelope"]] = envelope
        if sequence:
            experiment._files_to_copy[job["sequence"]] = sequence
        return experiment

    @classmethod
    def resumed(
        cls, run: str | Path, overrides: Mapping[str, Any] | None = None, *, lock_step: bool = False
    ) -> Self:
        """Prepare the rest of a run that was stopped, aborted or killed, as `hcci resume` does.

        Args:
            run: Its folder, which `record` appends to.
            overrides: Values by dotted key, within `bus`, `second_bus`, `telemetry` and `simulator`.
            lock_step: The bus is a `LockStepBus`, whose engine waits for each command.
        """
        folder = RunFolder(Path(run))
        config = resumed_config(run, overrides or {})
        logged_bytes = (folder.path / CYCLES).stat().st_size
        starts = folder.events_of("start")
        if not starts:
            raise InputError(f"{run}: this run never began. Start a new one with `hcci run`.")
        outcome, _ = folder.ending
        if outcome in ("completed", "converged"):
            raise InputError(f"{run}: this run is complete. Refit it with `hcci fit`, or start a new one.")
        job = starts[0]["job"]
        if job["own_planner"]:
            raise InputError(f"{run}: its steps came from a planner of your own. Start a new run with that.")
        source: Planner | TrackingSetup
        if job.get("track"):
            path = folder.path
            source = TrackingSetup.read(config, path / job["track"], path / USING, path / ENVELOPE)
        else:
            source = make_planner(
                config,
                folder.path,
                envelope=folder.path / job["envelope"] if job["envelope"] else None,
                sequence=folder.path / job["sequence"] if job["sequence"] else None,
                survey_only=job["survey_only"],
                earlier=[Path(path) for path in job["earlier"]],
            )
        experiment = cls(config, folder.path, source, job, lock_step=lock_step)
        experiment._record_number = len(starts) + 1
        experiment._logged_bytes = logged_bytes
        experiment._history = history = read_history(folder)

        reason = "the run is resumed"
        if overrides:
            reason += " with " + ", ".join(f"{key}={value}" for key, value in overrides.items())
        # One cycle number is left out: the gap separates two records.
        gap = max(history.cycle, folder.events[-1]["cycle"]) + 1
        experiment._start = Start(gap, history.phase, {}, job, reason, history.progress)
        return experiment

    def press(self, key: KeyName, reason: str = "") -> None:
        """Act as the operator, from any thread.

        Args:
            key: `pause`, which also ends a pause; `skip`; or `stop`.
            reason: For the log.
        """
        self.loop.press(key, reason)

    def note(self, event: str, reason: str) -> None:
        """Add an entry of the kind `event` to events.jsonl, after `record` has returned."""
        state = self.loop.state
        entry = {"cycle": state.cycle, "event": event, "reason": reason, "phase": state.phase}
        append_note(self.folder, entry)

    async def record(self, buses: Sequence[can.BusABC], *, armed: bool, show: bool = False) -> None:
        """Run the engine until control is handed back. Cancelling this stops the run in good order.

        Args:
            buses: The controller's bus, and then the second one if the config has one.
            armed: Take control of the engine. Nothing is sent without it.
            show: Draw the live view on stderr, and take the operator's keys.
        """
        if len(buses) != (2 if self.config.second_bus else 1):
            raise InputError("second_bus: give run_experiment a second bus exactly if the config has one.")
        if self._history and not armed:
            return
        # Idle BLAS threads spin, and would take the cores from the cycle loop.
        with threadpool_limits(1, "blas"):
            first_inputs = await asyncio.to_thread(self._first_inputs)
            async with monitor(self.config, self.folder, self.loop, show=show):
                self._prepare_folder()
                self.loop.inputs.extendleft(reversed(first_inputs))
                if not armed:
                    self.press("stop", "the run was not armed, so nothing was sent")
                with nullcontext() if self.loop.lock_step else _low_latency_interpreter():
                    running = asyncio.create_task(asyncio.to_thread(self._run_loop, buses, armed))
                    await self._wait_with_heartbeat(running)

    def record_blocking(self, buses: Sequence[can.BusABC], *, armed: bool, show: bool = False) -> None:
        """`record` for a caller that is no coroutine. Ctrl-C stops the run in good order."""
        # On a thread, since a notebook's own event loop is running in this one.
        # The limit is set here as well, since threadpoolctl heeds only the first thread that has set one.
        with threadpool_limits(1, "blas"), futures.ThreadPoolExecutor(1) as executor:
            recording = executor.submit(asyncio.run, self.record(buses, armed=armed, show=show))
            try:
                while not recording.done():
                    futures.wait([recording], POLL_S)  # on Windows, no signal interrupts an endless wait
            except BaseException:
                self.press("stop", "the run was interrupted")
                raise
        recording.result()

    def _prepare_folder(self) -> None:
        if self._record_number == 1:
            check_new_folder(self.folder)  # another run may have taken it in the meantime
            start_folder(self.folder, self.config, self._tracker.columns if self._tracker else ())
            if self.tracking:
                self.tracking.save(self.folder)
            for name, source in self._files_to_copy.items():
                shutil.copyfile(source, self.folder / name)

    def _first_inputs(self) -> list[SupervisorInput]:
        """The start, and what the planner knows by then. A planner that is restored may write its files."""
        if self._history:
            if (self.folder / CYCLES).stat().st_size != self._logged_bytes:
                raise InputError(f"{self.folder}: this run is still going. Stop it first.")
            restore_planner(self._planner_runner, self._history)
        planner = self._planner_runner.planner
        if isinstance(planner, Campaign):
            # The engine may be at any conditions, so no step that was chosen before is safe now.
            progress = RunProgress(step_number=self._history.step_number if self._history else 0)
            return [
                replace(self._start, phase=planner.phase, progress=progress, safe_points=planner.safe_points)
            ]
        start = replace(self._start, conditions=dict(planner.conditions))
        return [start, *self._planner_runner.changes(start.phase)]

    async def _wait_with_heartbeat(self, running: asyncio.Task[None]) -> None:
        """A cancellation is held back until the cycle loop has handed back the engine."""
        cancelled = None
        while not running.done():
            self.loop.heartbeat()
            try:
                await asyncio.wait([running], timeout=POLL_S)
            except asyncio.CancelledError as error:
                cancelled = error
                self.press("stop", "the run was cancelled")
        running.result()
        if cancelled:
            raise cancelled

    def _run_loop(self, buses: Sequence[can.BusABC], armed: bool) -> None:
        lock_step = self.loop.lock_step
        restamp = lock_step and not self._binding.timed
        first_cycle = self._start.cycle + 1
        recorder = Recorder(self.folder, self._record_number, lock_step=lock_step, restamp=restamp)
        with closing(recorder):
            link = Link(self._binding, buses, recorder.frames.append, armed=armed, first_cycle=first_cycle)
            with closing(link), closing(self._tracker) if self._tracker else nullcontext():
                link.discard_backlog()
                self.loop.run(link, recorder)


def _check_job(config: Config, *, steps_given: bool, survey_only: bool, lock_step: bool) -> None:
    """Refuse a campaign whose steps are given, and a run without an end that no operator will stop."""
    if config.operating_points and steps_given:
        raise InputError(
            "operating_points: a campaign chooses its own steps. For a --sequence, a --track or your own "
            "planner, give --set operating_points=null."
        )
    if config.cycles or steps_given or survey_only or config.excitation.until_converged:
        return
    if config.operating_points or lock_step:
        endless = "the first operating point" if config.operating_points else "this run"
        raise InputError(f"cycles is not set, so {endless} would never end. Give --cycles.")


def resumed_config(run: str | Path, overrides: Mapping[str, Any]) -> Config:
    """The config of the run folder `run`, with `overrides` by dotted key within `RESUMABLE_SECTIONS`."""
    for key in overrides:
        if key.partition(".")[0] not in RESUMABLE_SECTIONS:
            raise InputError(f"--set {key}: a resumed run can change only {', '.join(RESUMABLE_SECTIONS)}.")
    return load_config(RunFolder(run).path / CONFIG, overrides)


@contextmanager
def _low_latency_interpreter() -> Iterator[None]:
    """Keep Python itself from delaying an answer: other threads yield sooner, and collections stay short."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(1e-4)
    gc.set_threshold(700)  # Python's default, whatever the program has chosen
    gc.freeze()
    try:
        with real_time():
            yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
