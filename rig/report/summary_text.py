"""A run's summary in plain words, for the terminal and the top of the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hcci.base.pages.verdict import Concern, Verdict, sentence, worst
from hcci.base.wording import counted, tally
from hcci.rig.report.campaign import describe_points

MISFIRE_SHARES = {"doubtful": 0.002, "bad": 0.05}
LEFT_OUT_SHARES = {"doubtful": 0.1, "bad": 0.5}
"""Of all cycles: above these, a run gets that grade."""
MAX_SKIPPED_SHARE = 0.1

_OUTCOMES = {
    "completed": "The run was completed",
    "converged": "The run ended when it had enough data",
    "stopped": "The run was stopped",
    "aborted": "The run was ABORTED",
    "failed": "The run FAILED",
}


def run_verdict(summary: Mapping[str, Any], outputs: Sequence[str], model: Verdict | None = None) -> Verdict:
    """How the run ended, what is wrong with it, what it gave, and whether its model can be used.

    `outputs` are the measurements to be modeled, and `model` is the verdict on the fit, if there was one.
    """
    concerns = list(_concerns(summary, outputs))
    ended_early = summary["outcome"] in ("aborted", "failed")
    grades = [concern.grade for concern in concerns] + ([model.grade] if model else [])
    grade = "bad" if ended_early else worst(grades)
    lines = [f"{grade.capitalize()}. {_OUTCOMES[summary['outcome']]}: {summary['reason'].rstrip('.')}."]
    engine = [sentence(summary["engine"])] if summary["engine"] else []
    if ended_early:
        lines += engine
        details = [sentence(concern.text) for concern in concerns]
    else:
        lines += [sentence("; ".join(concern.text for concern in concerns))] if concerns else []
        details = engine
    lines.append(_data_line(summary))
    lines.append(model.lines[0] if model else _without_model(summary))
    details += _details(summary)
    details += [model.lines[-1], *model.details] if model else []
    if summary["link"]:
        details.append(f"Faults on the bus: {tally(summary['link'])}.")
    details += [sentence(text) for text in (*summary["notes"], *summary["problems"])]
    return Verdict(grade, lines, details)


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    """What the command line prints of a run's summary."""
    where = f"Report: {summary['report']}" if summary["report"] else f"Logs: {summary['folder']}"
    return [*summary["verdict"], where]


def _total(summary: Mapping[str, Any], key: str) -> int:
    return int(summary[key] + summary["survey"][key])


def _concerns(summary: Mapping[str, Any], outputs: Sequence[str]) -> Iterator[Concern]:
    cycles, misfires = _total(summary, "cycles"), _total(summary, "misfires")
    left_out = cycles - _total(summary, "usable_cycles")
    if not cycles:
        yield Concern("doubtful", "there is no data")
        return
    for count, what, shares in (
        (misfires, "misfired", MISFIRE_SHARES),
        (left_out, "cannot be used", LEFT_OUT_SHARES),
    ):
        if count > shares["doubtful"] * cycles:
            text = f"{count / cycles:.1%} of the cycles {what}"
            yield Concern("bad" if count > shares["bad"] * cycles else "doubtful", text)
    if summary["skips"] > MAX_SKIPPED_SHARE * summary["steps"]:
        yield Concern("doubtful", f"{summary['skips']:,} of {summary['steps']:,} steps were cut short")

    points = [point for point in summary.get("operating_points", ()) if point["asked"]]
    if unfinished := sum(point["status"] != "completed" for point in points):
        yield Concern("doubtful", f"the run lacks {unfinished} of its {len(points)} operating points")
    yield from data_concerns(summary)
    trends = [item for excitation in _excitations(summary) for item in excitation["reference"].items()]
    if drifted := sorted({name for name, trend in trends if trend["drifts"] and name in outputs}):
        yield Concern("doubtful", f"there was drift in {', '.join(drifted)}")

    tracking = summary.get("tracking", {})
    if tracking.get("not_reached"):
        yield Concern("doubtful", f"it missed {counted(len(tracking['not_reached']), 'target')}")
    if tracking.get("missed_answers", 0) > 0.01 * cycles:
        yield Concern("doubtful", "the controller was often late")
    if summary["problems"]:
        yield Concern("doubtful", "a part of its results is missing")


def data_concerns(summary: Mapping[str, Any]) -> list[Concern]:
    """Too little data makes both a run and its model doubtful."""
    if any(excitation["too_little"] for excitation in _excitations(summary)):
        return [Concern("doubtful", "the run gave too little data")]
    return []


def _excitations(summary: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    parts = (summary, *summary.get("operating_points", ()))
    return [part["excitation"] for part in parts if part.get("excitation")]


def _data_line(summary: Mapping[str, Any]) -> str:
    cycles = _total(summary, "cycles")
    if not cycles:
        return "No cycle was recorded."
    # Rounded down, so that 100% means every cycle.
    share = 1000 * _total(summary, "usable_cycles") // cycles / 10
    survey = ", the survey's included" if summary["cycles"] and summary["survey"]["cycles"] else ""
    misfires = counted(_total(summary, "misfires"), "misfire")
    line = f"It recorded {counted(cycles, 'cycle')}{survey}: {share:g}% usable, with {misfires}."
    if summary["excitation"]:
        line += f" Its steps covered {summary['excitation']['coverage']:.0%} of the envelope."
    return line


def _without_model(summary: Mapping[str, Any]) -> str:
    tracking = summary.get("tracking")
    if tracking and tracking["cycles"]:
        errors = [
            f"{name} {one['rmse']:.3g} {one['unit']}".strip() for name, one in tracking["outputs"].items()
        ]
        return f"The RMS errors from the targets are {', '.join(errors)}. A closed loop gives no new model."
    if any(problem.startswith("No model") for problem in summary["problems"]):
        return "There is no model to use: the fit failed, as told below."
    if summary["envelopes"] and not summary["cycles"]:
        return "Its envelope can be used. A survey alone gives no dynamic model."
    if tracking or not summary["usable_cycles"]:
        return "There is no model to use, and no excitation to fit one to."
    return "No model was fitted for this report. hcci fit makes one from this folder."


def _details(summary: Mapping[str, Any]) -> list[str]:
    lines = []
    survey, cycles = summary["survey"], summary["cycles"]
    if survey["cycles"]:
        cost = f"{counted(survey['cycles'], 'cycle')}, with {counted(survey['misfires'], 'misfire')}"
        lines.append(f"The survey took {cost}.")
        lines += [sentence(found) for found in summary["envelopes"] if found != summary["reason"]]
    if cycles:
        phases = ", ".join(f"{count:,} {phase}" for phase, count in summary["phases"].items())
        lines.append(
            f"Of the {counted(cycles, 'cycle')} {'after it' if survey['cycles'] else 'in all'} ({phases}), "
            f"{summary['usable_cycles']:,} are usable, with {counted(summary['misfires'], 'misfire')}. "
            f"Steps cut short: {summary['skips']:,} of {summary['steps']:,}. "
            f"Recoveries at the safe point: {summary['recoveries']:,}."
        )
    lines += describe_points(summary.get("operating_points", ()))
    if summary["excitation"]:
        from hcci.rig.planners.excitation.coverage import describe_coverage

        lines += describe_coverage(summary["excitation"])
    if "tracking" in summary:
        from hcci.rig.report.tracking_scores import describe_tracking

        lines += describe_tracking(summary["tracking"])
    return lines
