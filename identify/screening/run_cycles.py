"""An earlier run's cycles, screened before a new run learns its risks from them."""

from collections.abc import Sequence

import pandas as pd

from hcci.data.limits import Interval
from hcci.data.run_files import CYCLES
from hcci.data.tables.metadata import with_metadata
from hcci.identify.runs.folder import RunFolder
from hcci.identify.screening.report import log_findings
from hcci.identify.screening.screen import Screen


def screened_cycles(run: RunFolder, signals: Sequence[str]) -> pd.DataFrame:
    """The run's cycles, in which those of the `signals` that cannot be measurements are empty.

    A misfire's far values stay. An empty result counts as a misfire, so where a sensor was frozen the
    actuators are emptied too, as on any row in doubt.
    """
    limits = {name: Interval(actuator.min, actuator.max) for name, actuator in run.wiring.actuators.items()}
    measured = [name for name in signals if name not in limits]
    cycles = with_metadata(run.cycles.copy(deep=False), source=str(run.path / CYCLES))
    # Commands beyond the limits are the controller's own, as in a fuel cut, and the learner knows them.
    unlimited = dict.fromkeys(limits, Interval())
    (cycles,), findings = Screen(list(limits), measured, limits=[unlimited], codes_only=True).apply([cycles])
    log_findings(findings)
    for finding in findings:
        for first, last in finding.rows if finding.kind == "frozen" else ():
            cycles.loc[first:last, list(limits)] = float("nan")
    return cycles
