"""The dynamic model that users hold: a form, with its names, units, scaling and delays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError, suggest
from hcci.base.json_files import write_document
from hcci.base.pages.notebook import Summarized
from hcci.data.cycles import mean_cycle_period, stretches
from hcci.data.signals import Signal, physical, scaled, training_ranges
from hcci.data.tables.settings import Column
from hcci.identify.dataset.data_options import DataOptions
from hcci.identify.dataset.model_rows import ModelRows
from hcci.identify.dataset.schema import restore_signals, store_signals
from hcci.identify.dataset.steady_evidence import SteadyEvidence
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.form_schema import store_form
from hcci.identify.dynamic.intervals import Scatter
from hcci.identify.dynamic.schema import StoredDynamicModel, StoredScatter
from hcci.identify.dynamic.settings import WARMUP

if TYPE_CHECKING:
    import plotly.graph_objects as go

SETTLING_BLOCK, MAX_SETTLING_BLOCKS = 200, 100
"""Cycles between two looks at whether a model has come to rest, and the most looks."""
STEP_SHARE = 0.1
"""The size of a step response's step, as a share of the input's training range."""
STEP_CYCLES, CYCLES_BEFORE_STEP = 300, 3000
REST_TOLERANCE = 1e-7
"""The most that a scaled state may still move in such a block."""


@dataclass(frozen=True, repr=False)
class DynamicModel(Summarized):
    """Outputs that follow inputs from cycle to cycle, as `fit` and `load_model` give it.

    Its methods take and give physical units. An array has a column for each of the nu `inputs` or the ny
    `outputs`, in their order. The flat state [nx] is the form's, and then the form's last `max(delays)` rows
    of scaled outputs, oldest first.
    """

    family: str
    """Such as "neural" or "arx", or "combined" if it is made of several."""
    inputs: tuple[Signal, ...]
    """Each with its name, unit and training range."""
    outputs: tuple[Signal, ...]
    delays: tuple[int, ...]
    """Output j of this cycle is what the form gave `delays[j]` cycles ago."""
    form: Form
    """The fitted arrays, which work in scaled units."""
    noise: tuple[float, ...]
    """Each output's cycle-to-cycle scatter, as a standard deviation."""
    intervals: tuple[tuple[float, float], ...]
    """What each output's 95% interval adds to its free run, on average. `bounds` gives it row by row."""
    warmup: int = WARMUP
    """Rows at the start of a record whose measured outputs a free run reads."""
    conditions: tuple[Signal, ...] = ()
    """The speed and temperatures at which it holds, where the data has them."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """Where the user's tables have these signals, if under other names or in other units."""
    data_options: DataOptions = field(default_factory=DataOptions)
    """How its data was read, sampled and screened. New data is treated alike."""
    steady_evidence: SteadyEvidence | None = field(default=None, compare=False)
    """Where its data lies and how well it is met, for `optimize`."""
    scatter: tuple[Scatter, ...] = field(default=(), compare=False)
    """How each output's interval follows the operating point. Without it, an interval has one width."""

    @property
    def step_time(self) -> float | None:
        """The seconds that a step lasts, from the data's time or its engine speed. None if it had neither."""
        return self.data_options.sample_time or mean_cycle_period((*self.conditions, *self.inputs))

    def initial_state(self, inputs: Floats, outputs: Floats) -> Floats:
        """The state after a warm-up.

        Args:
            inputs: The warm-up's inputs [W, nu]. The first row is taken to have been in force for the
                `max(delays)` cycles before it too.
            outputs: Its measured outputs [W, ny], NaN where empty.

        Returns:
            The state [nx], for `simulate`.
        """
        max_delay = max(self.delays)
        undelayed, state = self._run_record(inputs, outputs)
        return np.concatenate([state, undelayed[len(undelayed) - max_delay :].ravel()])

    def simulate(self, states: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """Run free from given states, B runs at once.

        Args:
            states: Where each run starts [B, nx], from `initial_state` or an earlier call.
            inputs: Each run's inputs over T cycles [B, T, nu].

        Returns:
            The outputs [B, T, ny], and the final states [B, nx].
        """
        return self._advance(states, inputs, np.empty((len(inputs), 0, len(self.outputs))))

    def step(self, state: Floats, inputs: Floats, measured: Floats | None = None) -> tuple[Floats, Floats]:
        """Run one cycle, and correct the state by what was measured in it.

        Args:
            state: The state [nx] before the cycle.
            inputs: The cycle's inputs [nu].
            measured: Its measured outputs [ny], NaN where empty. An output with a delay corrects nothing,
                since it answers an earlier cycle.

        Returns:
            The outputs [ny], predicted without those measurements, and the next state [nx].
        """
        read = np.full(len(self.outputs), np.nan)
        if measured is not None:
            read = np.where(self.delays, np.nan, scaled(measured, self.outputs))
        outputs, states = self._advance(state[None], np.reshape(inputs, (1, 1, -1)), read[None, None])
        return outputs[0, 0], states[0]

    def steady_state(self, inputs: Floats) -> Floats:
        """The outputs at which the model comes to rest while its inputs are held.

        Args:
            inputs: N operating points [N, nu].

        Returns:
            The outputs [N, ny]. They are NaN where the model keeps moving, as an integrating one does.
        """
        held = np.repeat(scaled(inputs, self.inputs)[:, None], SETTLING_BLOCK, axis=1)
        unmeasured = np.empty((len(held), 0, len(self.outputs)))
        states = np.tile(self.form.start, (len(held), 1))
        at_rest = np.full((len(held), len(self.outputs)), np.nan)
        moving = np.arange(len(held))
        for _ in range(MAX_SETTLING_BLOCKS):
            outputs, later = self.form.run(states, held[moving], unmeasured[moving])
            settled = abs(later - states).max(axis=1, initial=0) < REST_TOLERANCE
            settled &= np.ptp(outputs, axis=1).max(axis=1) < 100 * REST_TOLERANCE
            at_rest[moving[settled]] = outputs[settled, -1]
            moving, states = moving[~settled], later[~settled]
            if not len(moving):
                break
        return physical(at_rest, self.outputs)

    def run(
        self, inputs: Floats, measured: Floats, spans: Sequence[slice], *, one_step: bool = False
    ) -> Floats:
        """Predict the records of a log that is held as arrays. `predict` does so for a table.

        Args:
            inputs: The logged inputs [T, nu].
            measured: The logged outputs [T, ny], NaN where empty.
            spans: The rows of each unbroken record.
            one_step: Read every measured output, and not only those of each record's warm-up.

        Returns:
            The outputs [T, ny]. They are NaN outside the records, and in each warm-up.
        """
        outputs = np.full(measured.shape, np.nan)
        for rows in spans:
            read = measured[rows] if one_step else measured[rows][: self.warmup]
            undelayed, _ = self._run_record(inputs[rows], read)
            # A run that overflowed is infinitely wrong, not unscored.
            undelayed[np.isnan(undelayed)] = np.inf
            outputs[rows][self.warmup :] = self._delayed(undelayed)[self.warmup :]
        return outputs

    def bounds(self, inputs: Floats, free_run: Floats) -> tuple[Floats, Floats]:
        """The ends of the 95% prediction intervals. An output that was never negative stays at 0 or above.

        Args:
            inputs: The logged inputs [T, nu].
            free_run: What `run` gave for them [T, ny].

        Returns:
            The lower ends [T, ny], and the upper ones.
        """
        offsets = np.repeat(np.array(self.intervals).T[:, None], len(free_run), axis=1)
        if not self.scatter:
            return free_run + offsets[0], free_run + offsets[1]
        levels, predicted = scaled(inputs, self.inputs), scaled(free_run, self.outputs)
        for j, scatter in enumerate(self.scatter):
            offsets[..., j] = scatter.offsets(levels, predicted[:, j]) / self.outputs[j].gain
        floors = [0 if signal.minimum >= 0 else -np.inf for signal in self.outputs]
        lower, upper = np.maximum(np.maximum(free_run, floors) + offsets, floors)
        return lower, upper

    def outside(self, inputs: Floats) -> Mask:
        """Which rows [...] of `inputs` [..., nu] have an input outside its training range."""
        low, high = training_ranges(self.inputs)
        return np.asarray(((inputs < low) | (inputs > high)).any(axis=-1))

    def predict(self, table: pd.DataFrame, *, details: bool = False) -> pd.DataFrame:
        """Run free over a table. Each gap in it starts a new record, with its own warm-up.

        Args:
            table: One row for each cycle, with a column for each input. Outputs are read in warm-ups only,
                and may be absent.
            details: Add `<output>_lower` and `<output>_upper`, which hold 95% of the measurements, and
                `outside_training_range`.

        Returns:
            `<output>_predicted` in the output's unit, with the index of `table`. It is NaN in a warm-up,
            and where an input is empty or cannot be a measurement.
        """
        return self.predict_rows(ModelRows.of_log(self, table, self.step_time), details=details)

    def predict_rows(self, rows: ModelRows, *, details: bool = False) -> pd.DataFrame:
        """`predict`, for a table that has been sampled and screened."""
        inputs, outputs = rows.inputs, rows.outputs
        output_names = [signal.name for signal in self.outputs]
        spans = stretches(np.asarray(np.isfinite(inputs).all(axis=1)), rows.jumps)
        free_run = self.run(inputs, outputs, spans)
        kinds = {"predicted": free_run}
        if details:
            kinds["lower"], kinds["upper"] = self.bounds(inputs, free_run)
        columns: dict[str, Floats | Mask] = {
            f"{name}_{kind}": values[:, j]
            for j, name in enumerate(output_names)
            for kind, values in kinds.items()
        }
        if details:
            columns["outside_training_range"] = self._extrapolated(rows, spans, free_run) | rows.far_inputs
        return rows.table(columns)

    def step_responses(self, point: Floats) -> Floats:
        """How the outputs change when each input in turn steps up by a tenth of its training range.

        Args:
            point: The inputs [nu] at which the model rests before the step.

        Returns:
            The changes [nu, 300 cycles, ny], in the outputs' units.
        """
        state = self.initial_state(point[None], np.full((1, len(self.outputs)), np.nan))
        _, settled = self.simulate(state[None], np.tile(point, (1, CYCLES_BEFORE_STEP, 1)))
        steps = np.diag([STEP_SHARE * (signal.maximum - signal.minimum) for signal in self.inputs])
        levels = np.vstack([point, point + steps])
        held = np.repeat(levels[:, None], STEP_CYCLES, axis=1)
        outputs, _ = self.simulate(np.repeat(settled, len(levels), axis=0), held)
        return outputs[1:] - outputs[:1]

    def plot(self, point: Mapping[str, float] | None = None) -> "go.Figure":
        """Draw the `step_responses`, with a panel for each output.

        Args:
            point: Inputs by name, before the step. The others are at their training means.

        Returns:
            A plotly figure, which a notebook shows.
        """
        from hcci.base.pages.charts import panels  # plotly is slow to import
        from hcci.identify.dynamic.step_charts import step_charts

        levels = {signal.name: signal.mean for signal in self.inputs}
        for name in point or {}:
            if name not in levels:
                raise InputError(f"The model has no input {name!r}. {suggest(name, levels)}")
        responses = self.step_responses(np.array([*{**levels, **(point or {})}.values()], float))
        return panels(step_charts(self.inputs, self.outputs, responses))

    def _overview(self) -> tuple[str, pd.DataFrame]:
        signals = (*self.outputs, *self.inputs)
        columns = {
            "role": ["output"] * len(self.outputs) + ["input"] * len(self.inputs),
            "unit": [signal.unit for signal in signals],
            "trained from": [signal.minimum for signal in signals],
            "to": [signal.maximum for signal in signals],
            "noise": [*self.noise, *[np.nan] * (len(signals) - len(self.noise))],
        }
        heading = f"Dynamic model ({self.family}), with {self.form.operations[0]:,} multiply-adds a step."
        return heading, pd.DataFrame(columns, index=[signal.name for signal in signals])

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as plain JSON.

        Args:
            path: The file, or an existing folder, which gets a `model.json`.
            overwrite: Whether to replace a file that exists.
        """
        stored = StoredDynamicModel(
            form_name=self.form.name,
            family=self.family,
            inputs=store_signals(self.inputs),
            outputs=store_signals(self.outputs),
            delays=self.delays,
            form=store_form(self.form),
            noise=self.noise,
            intervals=self.intervals,
            scatter=[StoredScatter.of(scatter) for scatter in self.scatter],
            warmup=self.warmup,
            conditions=store_signals(self.conditions),
            columns=dict(self.columns),
            data_options=self.data_options,
            steady_evidence=self.steady_evidence,
        )
        write_document(Path(path), "model", stored.model_dump(), overwrite=overwrite)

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
            scatter=tuple(scatter.restore() for scatter in stored.scatter),
            warmup=stored.warmup,
            conditions=restore_signals(stored.conditions),
            columns=stored.columns,
            data_options=stored.data_options,
            steady_evidence=stored.steady_evidence,
        )

    def _advance(self, states: Floats, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        """`simulate`, in which the form reads the scaled outputs `measured` [B, up to T, ny]."""
        states, inputs = np.asarray(states, dtype=float), np.asarray(inputs)
        runs, ny = len(inputs), len(self.outputs)
        max_delay = max(self.delays)
        form_nx = len(self.form.start)
        nx = form_nx + max_delay * ny
        if inputs.ndim != 3 or inputs.shape[2] != len(self.inputs) or states.shape != (runs, nx):
            raise ValueError(f"Expected states [B, {nx}] and inputs [B, T, {len(self.inputs)}].")
        undelayed, final = self.form.run(states[:, :form_nx].copy(), scaled(inputs, self.inputs), measured)
        undelayed = np.concatenate([states[:, form_nx:].reshape(runs, max_delay, ny), undelayed], axis=1)
        pending = undelayed[:, inputs.shape[1] :].reshape(runs, max_delay * ny)
        return self._delayed(undelayed), np.hstack([final, pending])

    def _extrapolated(self, rows: ModelRows, spans: Sequence[slice], free_run: Floats) -> Mask:
        """The rows with an input outside its training range, and those on which that still has an effect."""
        outside = self.outside(rows.inputs)
        if not outside.any():
            return outside
        low, high = training_ranges(self.inputs)
        effect = abs(free_run - self.run(rows.inputs.clip(low, high), rows.outputs, spans))
        return np.asarray(outside | (effect > np.divide(self.noise, 2)).any(axis=1))

    def _run_record(self, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        """The form's outputs from `max(delays)` cycles before a record on, and its last state."""
        max_delay = max(self.delays)
        inputs, measured = scaled(inputs, self.inputs), scaled(measured, self.outputs)
        aligned = np.full((max_delay + len(measured), len(self.outputs)), np.nan)
        for j, delay in enumerate(self.delays):
            aligned[max_delay - delay :][: len(measured), j] = measured[:, j]
        inputs = np.vstack([inputs[[0] * max_delay], inputs])
        undelayed, state = self.form.run(self.form.start[None], inputs[None], aligned[None])
        return undelayed[0], state[0]

    def _delayed(self, undelayed: Floats) -> Floats:
        """The form's outputs [..., max(delays) + T, ny] as the model's [..., T, ny]."""
        max_delay, rows = max(self.delays), undelayed.shape[-2]
        columns = [undelayed[..., max_delay - delay : rows - delay, j] for j, delay in enumerate(self.delays)]
        return physical(np.stack(columns, axis=-1), self.outputs)
