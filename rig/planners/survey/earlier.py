"""The points that earlier runs of the same engine have surveyed."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hcci.base.errors import InputError
from hcci.data.run_files import POINTS
from hcci.data.tables.reader import load_table
from hcci.identify.envelope.fitting import STABLE, SURVEY_NUMBER
from hcci.rig.config.config import Config
from hcci.rig.planners.survey.criteria import screened_points, survey_settings


def earlier_points(runs: Sequence[Path], config: Config) -> pd.DataFrame | None:
    """The points of those run folders that made a survey, as `Survey` takes them. None if none did."""
    limited = [column for name in survey_settings(config).limits for column in config.sources(name)]
    tables = []
    for path in (run / POINTS for run in runs if (run / POINTS).is_file()):
        table = load_table(path)
        if not (STABLE in table and table[STABLE].any()):
            continue
        if missing := [name for name in (*config.actuators, *limited, "step", "cycles") if name not in table]:
            raise InputError(f"--earlier: {path} has no {missing[0]}. Give a run with the same signals.")
        table = screened_points(table, config)[0].dropna(subset=list(config.actuators))
        table = table.assign(**{SURVEY_NUMBER: table.get(SURVEY_NUMBER, 1)})
        tables += [survey for _, survey in table.groupby(SURVEY_NUMBER, sort=False)]
    if not tables:
        return None
    points = pd.concat([table.assign(**{SURVEY_NUMBER: number}) for number, table in enumerate(tables, 1)])
    # A run's table holds the points of its own earlier runs too.
    points = points.drop_duplicates([*config.actuators, "step", "cycles", *limited])
    return points[(points[STABLE] == 0) | points[limited].notna().all(axis=1)]
