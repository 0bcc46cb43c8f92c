"""What a family of models is given, and what it gives back. A family is a function `search(task)`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.base.progress import Progress
from hcci.data.signals import Signal
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.metrics import DIVERGED, free_run_errors, geometric_mean, rms
from hcci.identify.dynamic.stability import is_stable
from hcci.identify.dynamic.state_space import StateSpace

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
    """Several families compete, so that a costly one should cap its search."""
    progress: Progress
    max_cost: float = np.inf
    """The most multiply-adds that a step may take."""
    effort: float = 1.0
    """Below 1 where many outputs are searched in turn, and must share the time."""

    def for_outputs(self, columns: Sequence[int]) -> "Task":
        """The task of modeling only these outputs."""

        def narrowed(records: Sequence[Record]) -> list[Record]:
            return [Record(record.inputs, record.outputs.take(columns, axis=1)) for record in records]

        return replace(
            self,
            records=narrowed(self.records),
            training=narrowed(self.training),
            validation=narrowed(self.validation),
            outputs=[self.outputs[j] for j in columns],
        )

    @property
    def trained_on(self) -> Mask:
        """[rows, ny]: which outputs are in `training`, on the rows after each record's warm-up."""
        return np.vstack([np.isfinite(record.outputs[self.warmup :]) for record in self.training])

    def validation_errors(self, form: Form) -> Floats:
        """The errors of a free run through the whole records, with NaN but on the validation rows.

        A slow state is as settled there as it is in use, which a block's own warm-up cannot make it.
        """
        return np.where(self.trained_on, np.nan, free_run_errors(form, self.records, self.warmup))

    def loss(self, form: Form) -> float:
        """The scaled free-run validation error as one figure. It is infinite if the run diverges."""
        return geometric_mean(rms(free_run_errors(form, self.validation, self.warmup)))

    def diverges(self, form: Form) -> bool:
        """Whether a long free run leaves all bounds, on training inputs in a new order with new holds."""
        if isinstance(form, StateSpace):
            # An integrator leaves all bounds on such inputs, and rightly.
            return not is_stable(replace(form, observer=np.zeros_like(form.observer)))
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
