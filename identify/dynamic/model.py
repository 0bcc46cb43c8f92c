"""The dynamic model that users hold: a form, with its names, units, scaling and delays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.json_files import write_document
from hcci.data.signals import Signal, physical, scaled
from hcci.data.tables.columns import cycle_jumps, take_columns
from hcci.data.tables.settings import Column
from hcci.identify.dataset.records import stretches
from hcci.identify.dataset.schema import restore_signals, store_signals
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.schema import StoredDynamicModel, store_form
from hcci.identify.dynamic.settings import WARMUP


@dataclass(frozen=True)
class DynamicModel:
    """Outputs that follow inputs from cycle to cycle. Its methods take and give physical units.

    The flat state is the form's, and then the form's last `max(delays)` rows of scaled outputs, oldest
    first. Output j of this cycle is what the form gave `delays[j]` cycles ago.
    """

    family: str
    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    delays: tuple[int, ...]
    form: Form
    noise: tuple[float, ...]
    """Each output's cycle-to-cycle scatter, as a standard deviation."""
    intervals: tuple[tuple[float, float], ...]
    """What to add to each output's free run for the ends of its 95% prediction interval."""
    warmup: int = WARMUP
    conditions: tuple[Signal, ...] = ()
    """The speed and temperatures at which it holds, where the data has them."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """Where the user's tables have these signals, if under other names or in other units."""

    def initial_state(self, inputs: Floats, outputs: Floats) -> Floats:
        """The state [nx] after warm-up rows of inputs [W, nu] and measured outputs [W, ny], NaN if empty.

        The first row's inputs are taken to have been in force for the `max(delays)` cycles before it.
        """
        lead = max(self.delays)
        answers, state = self._follow(inputs, outputs)
        return np.concatenate([state, answers[len(answers) - lead :].ravel()])

    def simulate(self, states: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """Free runs from states [B, nx] under inputs [B, T, nu]: outputs [B, T, ny] and the final states."""
        states, inputs = np.asarray(states, dtype=float), np.asarray(inputs)
        own, lead, width = len(self.form.start), max(self.delays), len(self.outputs)
        runs, nx = len(inputs), own + lead * width
        if inputs.ndim != 3 or inputs.shape[2] != len(self.inputs) or states.shape != (runs, nx):
            raise ValueError(f"Expected states [B, {nx}] and inputs [B, T, {len(self.inputs)}].")
        answers, final = self.form.run(
            states[:, :own].copy(), scaled(inputs, self.inputs), np.empty((runs, 0, width))
        )
        answers = np.concatenate([states[:, own:].reshape(runs, lead, width), answers], axis=1)
        pending = answers[:, inputs.shape[1] :].reshape(runs, lead * width)
        return self._delayed(answers), np.hstack([final, pending])

    def run(
        self, inputs: Floats, measured: Floats, spans: Sequence[slice], *, one_step: bool = False
    ) -> Floats:
        """The outputs [T, ny] over the records in `spans`. They are NaN elsewhere, and in each warm-up."""
        outputs = np.full(measured.shape, np.nan)
        for rows in spans:
            answers, _ = self._follow(inputs[rows], measured[rows][: None if one_step else self.warmup])
            # A run that overflowed is infinitely wrong, not unscored.
            answers[np.isnan(answers)] = np.inf
            outputs[rows][self.warmup :] = self._delayed(answers)[self.warmup :]
        return outputs

    def outside(self, inputs: Floats) -> Mask:
        """Which rows of inputs [..., nu] leave the training range."""
        low, high = np.array([(signal.minimum, signal.maximum) for signal in self.inputs]).T
        return np.asarray(((inputs < low) | (inputs > high)).any(axis=-1))

    def predict(self, table: pd.DataFrame, *, details: bool = False) -> pd.DataFrame:
        """A free run: row k has `<output>_predicted` for row k of `table`, and is empty during a warm-up.

        `details` adds `<output>_lower` and `<output>_upper`, which hold 95% of the measurements, and
        `outside_training_range`.
        """
        units = {signal.name: signal.unit for signal in (*self.inputs, *self.outputs)}
        names, nu = list(units), len(self.inputs)
        values = take_columns(table, names[:nu], optional=names[nu:], columns=self.columns, units=units)
        inputs, outputs = np.hsplit(values.to_numpy(), [nu])
        spans = stretches(np.isfinite(inputs).all(axis=1), cycle_jumps(table, self.columns))
        columns = {}
        for name, run, ends in zip(
            names[nu:], self.run(inputs, outputs, spans).T, self.intervals, strict=True
        ):
            columns[f"{name}_predicted"] = run
            if details:
                columns |= {f"{name}_lower": run + ends[0], f"{name}_upper": run + ends[1]}
        if details:
            columns["outside_training_range"] = self.outside(inputs)
        return pd.DataFrame(columns, index=table.index)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as plain JSON to the file `path`, or to model.json if that is a folder."""
        stored = StoredDynamicModel(
            form_name=self.form.name,
            family=self.family,
            inputs=store_signals(self.inputs),
            outputs=store_signals(self.outputs),
            delays=self.delays,
            form=store_form(self.form),
            noise=self.noise,
            intervals=self.intervals,
            warmup=self.warmup,
            conditions=store_signals(self.conditions),
            columns=dict(self.columns),
        )
        write_document(Path(path), "model", stored.model_dump())

    @classmethod
    def restore(cls, stored: StoredDynamicModel) -> Self:
        """The model that `save` stored. `load_model` reads it from a file."""
        return cls(
            family=stored.family,
            inputs=restore_signals(stored.inputs),
            outputs=restore_signals(stored.outputs),
            delays=stored.delays,
            form=stored.form.restore(),
            noise=stored.noise,
            intervals=stored.intervals,
            warmup=stored.warmup,
            conditions=restore_signals(stored.conditions),
            columns=stored.columns,
        )

    def _follow(self, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        """The form's outputs from `max(delays)` cycles before a record on, and its last state."""
        lead = max(self.delays)
        inputs, measured = scaled(inputs, self.inputs), scaled(measured, self.outputs)
        aligned = np.full((lead + len(measured), len(self.outputs)), np.nan)
        for j, delay in enumerate(self.delays):
            aligned[lead - delay :][: len(measured), j] = measured[:, j]
        inputs = np.vstack([inputs[[0] * lead], inputs])
        answers, state = self.form.run(self.form.start[None], inputs[None], aligned[None])
        return answers[0], state[0]

    def _delayed(self, answers: Floats) -> Floats:
        lead, rows = max(self.delays), answers.shape[-2]
        columns = [answers[..., lead - delay : rows - delay, j] for j, delay in enumerate(self.delays)]
        return physical(np.stack(columns, axis=-1), self.outputs)
