"""The planner of a campaign, which works through the operating points and passes over those that fail."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from hcci.identify.envelope.envelope import Envelope
from hcci.rig.config.config import Config
from hcci.rig.config.operating_points import describe_conditions, point_conditions, point_title
from hcci.rig.planners.campaign.point import PointRun
from hcci.rig.planners.campaign.transit import Transit
from hcci.rig.planners.campaign.trim import Trim
from hcci.rig.planners.planner import Finished, Levels, Observations, SafePoint, Step

CAMPAIGN = "campaign"
"""The event that gives a point's `number`, from 1, and its `status`."""
Status = Literal["begun", "reached", "completed", "passed over"]


class Campaign:
    """Takes the engine to each of the config's `operating_points`, and has a `PointRun` do the work there.

    Args:
        config: With at least one operating point.
        first: The work at the first point, from which each later one's follows.
        envelope: Of this engine, if one is known already. It says how to move the safe point on the way.
    """

    phase: Literal["transit"] = "transit"

    def __init__(self, config: Config, first: PointRun, envelope: Envelope | None) -> None:
        self.notes: list[dict[str, Any]] = []
        self.point_number = 1
        self._config = config
        self._targets = point_conditions(config.operating_points)
        self._run = first
        self._transit: Transit | None = None
        self._interrupted: Observations | None = None
        """What `_run` has yet to be shown, while a resumed run returns to its conditions."""
        self._levels: Levels | None = None
        self._known_envelope = envelope
        self._last_good: SafePoint | None = None
        self._visited: list[SafePoint] = []
        self._outcomes: list[Finished] = []

    @property
    def conditions(self) -> Mapping[str, float]:
        return {} if self._transit else self._run.conditions

    @property
    def envelope(self) -> Envelope | None:
        return None if self._transit else self._run.envelope

    @property
    def safe_point(self) -> Levels | None:
        return self._transit.levels if self._transit else self._run.safe_point or self._levels

    @property
    def safe_points(self) -> tuple[SafePoint, ...]:
        """Those to start at: the rig takes the one whose conditions are nearest to the engine's."""
        declared = [
            SafePoint(target, levels)
            for number, target in enumerate(self._targets, 1)
            if (levels := self._declared_safe_point(number))
        ]
        visited = [*self._visited, *(self._transit.visited if self._transit else ())]
        if self._run.safe_point:
            visited.append(SafePoint(self._run.target, self._run.safe_point))
        if not visited:
            return (*declared, SafePoint({}, self._config.safe_levels))
        return (*reversed(visited), *declared)  # of two that are as near, the rig takes the first

    def next_step(self, observations: Observations) -> Step | Finished:
        if self._levels is None:
            self._levels = observations.levels
            self._begin_point()
        elif observations.resumed_after is not None:
            observations = self._resume(observations)
        while True:
            answer = self._travel(observations) if self._transit else self._work(observations)
            if answer:
                return answer
            observations = _latest_cycles(observations)

    def _resume(self, observations: Observations) -> Observations:
        """The engine may be at any conditions, and the rig has started at the safe point for them."""
        failure = self._transit.failure(observations) if self._transit else ""
        self._end_transit()
        self._levels = observations.levels
        if self._run.begun:
            self._interrupted = self._interrupted or observations
        if failure and not self._over:
            self._end_point(Finished("failed", failure))
        else:
            self._begin_point()
        return _latest_cycles(observations)

    def _travel(self, observations: Observations) -> Step | Finished | None:
        assert self._transit
        answer = self._transit.next_step(observations)
        if isinstance(answer, Step):
            return answer
        self._end_transit()
        if self._over:
            return self._verdict()
        if answer.outcome == "failed":
            self._end_point(answer)
        else:
            self._note("reached", answer.reason)
        return None

    def _work(self, observations: Observations) -> Step | Finished | None:
        if self._over:
            return self._verdict()
        assert self._levels
        if not self._run.begun:
            self._run.begin(self._levels)
        if self._interrupted:
            observations = replace(self._interrupted, levels=observations.levels, resumed_after=None)
            self._interrupted = None
        answer = self._run.next_step(observations)
        self.notes += self._run.notes
        self._run.notes.clear()
        if isinstance(answer, Step):
            return answer
        self._levels = self._run.safe_point or self._levels
        if answer.outcome != "failed":
            self._last_good = SafePoint(self._run.target, self._levels)
            self._visited.append(self._last_good)
            self._known_envelope = self._run.envelope
        self._end_point(answer)
        return None

    @property
    def _over(self) -> bool:
        return len(self._outcomes) == len(self._targets)

    def _begin_point(self) -> None:
        """Set out for the present point; or, after a last point that failed, back to the last good one."""
        assert self._levels
        config, good = self._config, self._last_good
        if self._over:
            if good and self._outcomes[-1].outcome == "failed":
                self._transit = Transit(config, good.conditions, self._levels, good.levels)
                self._note_request(good.conditions)
            return
        target = self._run.target
        destination = self._run.safe_point or self._declared_safe_point(self.point_number)
        trim = None
        if self._known_envelope:
            reference = good.levels if good else config.safe_levels
            trim = Trim(reference, self._known_envelope, config.command_limits)
        self._transit = Transit(config, target, self._levels, destination, trim)
        self._note("begun", "on the way")
        self._note_request(target)

    def _end_transit(self) -> None:
        if self._transit:
            self._levels = self._transit.levels
            self._visited += self._transit.visited
            self._transit = None

    def _end_point(self, outcome: Finished) -> None:
        self._note("passed over" if outcome.outcome == "failed" else "completed", outcome.reason)
        self._outcomes.append(outcome)
        self._interrupted = None
        if not self._over:
            self.point_number += 1
        self._run = self._run.following(
            self._targets[self.point_number - 1], failed=outcome.outcome == "failed"
        )
        self._begin_point()

    def _declared_safe_point(self, number: int) -> Levels | None:
        own = self._config.operating_points[number - 1].safe_point
        levels = self._config.require_safe_point() | own
        return tuple(levels[name] for name in self._config.actuators) if own else None

    def _note(self, status: Status, detail: str) -> None:
        reason = f"{point_title(self._config.operating_points, self.point_number)}, {status}: {detail}"
        note = {"number": self.point_number, "status": status, "detail": detail}
        self.notes.append({"event": CAMPAIGN, "reason": reason, **note})

    def _note_request(self, target: Mapping[str, float]) -> None:
        if manual := {name: value for name, value in target.items() if name not in self._config.set_points}:
            reason = f"set {describe_conditions(manual)} by hand, and slowly"
            self.notes.append({"event": "operator", "reason": reason})

    def _verdict(self) -> Finished:
        failed = [number for number, one in enumerate(self._outcomes, 1) if one.outcome == "failed"]
        reason = f"{len(self._targets) - len(failed)} of {len(self._targets)} operating points were run"
        if len(failed) == len(self._targets):
            return Finished("failed", f"{reason}; at the first, {self._outcomes[0].reason}")
        converged = all(one.outcome == "converged" for one in self._outcomes)
        return Finished("converged" if converged else "completed", reason)


def _latest_cycles(observations: Observations) -> Observations:
    """For a planner that takes over: the engine as it is now, without the steps of the one before."""
    cycles = {name: values[-10:] for name, values in observations.cycles.items()}
    return Observations(cycles, (), observations.levels)
