"""What a family of models is given, and what it gives back. A family is a function `search(task)`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hcci.base.progress import Progress
from hcci.data.signals import Signal
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.metrics import DIVERGED, free_run_errors, geometric_mean, rms

if TYPE_CHECKING:
    from hcci.base.pages.page import Section


@dataclass(frozen=True)
class Task:
    """The rows to learn from, with every signal scaled to [-1, 1]. The test rows are not here."""

    records: Sequence[Record]
    training: Sequence[Record]
    """The same records, with the outputs of the validation blocks blanked."""
    validation: Sequence[Record]
    """Those blocks, each led by its warm-up rows."""
    outputs: Sequence[Signal]
    warmup: int
    seed: int
    short_search: bool
    """Several families compete, so that a costly one should cap its rows and its search."""
    progress: Progress

    def loss(self, form: Form) -> float:
        """The scaled free-run validation error as one figure. It is infinite if the run diverges."""
        return geometric_mean(rms(free_run_errors(form, self.validation, self.warmup)))

    def diverges(self, form: Form) -> bool:
        """Whether a long free run leaves all bounds, on training inputs in a new order with new holds."""
        levels = np.vstack([record.inputs for record in self.records])
        random = np.random.default_rng(self.seed)
        holds = np.geomspace(1, 500, 100).astype(int)
        inputs = np.repeat(random.choice(levels, len(holds)), random.permutation(holds), axis=0)
        outputs, _ = form.run(form.start[None], inputs[None], np.empty((1, 0, len(self.outputs))))
        return not (abs(outputs) < DIVERGED).all()


@dataclass(frozen=True)
class Fitted:
    """A final form, with its structure for `summary.json` and, when asked, sections for the report."""

    form: Form
    structure: Mapping[str, Any] = field(default_factory=dict)
    sections: Callable[[], Sequence["Section"]] = tuple


@dataclass(frozen=True)
class Candidate:
    """A family's best form from the training rows, and how to fit it to all rows if it is chosen."""

    form: Form
    refit: Callable[[], Fitted]


Family = Callable[[Task], Candidate]
"""A search. It raises `InputError` if it cannot be fitted to this data; `auto` then goes on without it."""
