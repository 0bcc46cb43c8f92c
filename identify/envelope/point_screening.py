"""The screening of a table of survey points, in which no point whose setting is spoiled gets lost unasked."""

import itertools
from collections.abc import Iterable, Mapping

import pandas as pd

from hcci.base.errors import InputError
from hcci.data.limits import Interval
from hcci.data.tables.columns import find_column, take_columns
from hcci.identify.screening.report import describe, log_findings
from hcci.identify.screening.screen import Finding, Screen


def cylinder_columns(table: pd.DataFrame, name: str) -> list[str]:
    """`ca50_1`, `ca50_2`, … if the table has them, or else `ca50`."""
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    return list(itertools.takewhile(lambda column: find_column(table, column), numbered)) or [name]


def screen_points(
    table: pd.DataFrame,
    actuators: Mapping[str, Interval],
    measurements: Iterable[str],
    units: Mapping[str, str],
) -> tuple[pd.DataFrame, list[Finding]]:
    """The table without the values that cannot be measurements, and what was found.

    `actuators` has each one's limits, in `units`. `measurements` may be absent, and may include conditions.
    """
    columns = [column for name in measurements for column in cylinder_columns(table, name)]
    columns += [f"{column}_std" for column in columns]
    outputs = [name for name in dict.fromkeys(columns) if name not in actuators and find_column(table, name)]
    inputs = list(actuators)
    values = take_columns(table, inputs, optional=[*outputs, "stable"], units=units).reset_index(drop=True)
    failed = (values["stable"] == 0).to_numpy()
    # Where most points are outside, the unit or the limits are at fault, and not the cells.
    limits = {
        name: limit
        for name, limit in actuators.items()
        if limit.contains(values[name].to_numpy()).mean() > 0.5
    }
    screen = Screen(inputs, outputs, in_order=False, limits=[limits], codes_only=True)
    (screened,), findings = screen.apply([values], [failed])

    for finding in findings:
        if finding.kind == "sentinel" and finding.signal in actuators:
            raise InputError(
                f"{finding.source}: {describe(finding)} (from 0). Without that point the envelope could grow "
                "over settings that it rules out. Correct the cell, or empty it to leave the point out."
            )
    emptied = screened.isna() & values.notna()
    emptied.loc[failed] = False  # A failure beyond the limits still bounds the envelope.
    table = table.copy()
    for name in emptied.columns[emptied.any()]:
        column = find_column(table, name)
        table[column] = table[column].mask(emptied[name].to_numpy())
    findings = [finding for finding in findings if emptied[finding.signal].any()]
    log_findings(findings)
    return table, findings
