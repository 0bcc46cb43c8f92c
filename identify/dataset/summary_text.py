"""What was made of the data before a fit, in plain words."""

from hcci.identify.dataset.sources import Sources
from hcci.identify.screening.report import screening_verdict


def data_verdict(sources: Sources) -> list[str]:
    """The step in time, the conditions that became inputs, and the values that were treated as missing."""
    lines = []
    if sources.options.per_cycle is False:
        lines.append(f"By the log's time, the model's step is {sources.options.sample_time:g} s.")
    for name, (low, high) in sources.added_inputs.items():
        levels = f"{low:.4g} to {high:.4g} {sources.units.get(name, '')}".rstrip()
        lines.append(f"The data differ in {name}, from {levels}, so it became an input.")
    return lines + screening_verdict(sources.findings)
