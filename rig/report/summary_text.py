"""A run's summary in plain words, for the terminal and the top of the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from hcci.rig.report.campaign import describe_points

_OUTCOMES = {
    "completed": "The run was completed",
    "converged": "The run ended when it had enough data",
    "stopped": "The run was stopped",
    "aborted": "The run was ABORTED",
    "failed": "The run FAILED",
}


def run_verdict(summary: Mapping[str, Any], about_model: Sequence[str] = ()) -> list[str]:
    """How the run ended, what it cost the engine, what it gave, and what to beware of."""
    lines = [_sentence(f"{_OUTCOMES[summary['outcome']]}: {summary['reason']}")]
    if summary["engine"]:
        lines.append(_sentence(summary["engine"]))
    survey, cycles = summary["survey"], summary["cycles"]
    if survey["cycles"]:
        cost = f"{_count(survey['cycles'], 'cycle')}, with {_count(survey['misfires'], 'misfire')}"
        lines.append(f"The survey took {cost}.")
        lines += [_sentence(found) for found in summary["envelopes"] if found != summary["reason"]]
    if cycles:
        # Rounded down, so that 100% means every cycle.
        share = 1000 * summary["usable_cycles"] // cycles / 10
        phases = ", ".join(f"{count:,} {phase}" for phase, count in summary["phases"].items())
        lines.append(
            f"Of the {_count(cycles, 'cycle')} {'after it' if survey['cycles'] else 'in all'} ({phases}), "
            f"{share:g}% are usable, with {_count(summary['misfires'], 'misfire')}. "
            f"Steps cut short: {summary['skips']:,} of {summary['steps']:,}. "
            f"Recoveries at the safe point: {summary['recoveries']:,}."
        )
    elif not survey["cycles"]:
        lines.append("No cycle was recorded.")
    lines += describe_points(summary.get("operating_points", ()))
    if summary["excitation"]:
        from hcci.rig.planners.excitation.coverage import describe_coverage

        lines += describe_coverage(summary["excitation"])
    if "tracking" in summary:
        from hcci.rig.report.tracking_scores import describe_tracking

        lines += describe_tracking(summary["tracking"])
    lines += about_model
    if summary["link"]:
        faults = ", ".join(f"{count:,} × {fault}" for fault, count in summary["link"].items())
        lines.append(f"Faults on the bus: {faults}.")
    return lines + [_sentence(text) for text in (*summary["notes"], *summary["problems"])]


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    """What the command line prints of a run's summary."""
    where = f"Report: {summary['report']}" if summary["report"] else f"Logs: {summary['folder']}"
    return [*summary["verdict"], where]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
