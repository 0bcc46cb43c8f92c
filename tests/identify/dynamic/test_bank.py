"""The filter bank, its trees and its networks, against plain NumPy."""

import numpy as np
import pytest
from scipy.signal import lfilter

from hcci.identify.dynamic.bank.features import Bank
from hcci.identify.dynamic.bank.form import add_offsets
from hcci.identify.dynamic.bank.network import train_network
from hcci.identify.dynamic.bank.trees import LEAF_RIDGE, Binned, boost
from hcci.identify.dynamic.metrics import rms


def test_the_features_are_lags_filters_and_bands_in_any_pieces():
    inputs = np.random.default_rng(0).normal(size=(40, 2))
    expected = []
    for u in inputs.T:
        filters = [lfilter([1 / tau], [1, 1 / tau - 1], u - u[0]) + u[0] for tau in (2, 9)]
        lagged = [u[np.maximum(np.arange(40) - lag, 0)] for lag in (0, 1, 5)]
        expected += [*lagged, *filters, *np.diff([u, *filters], axis=0)]
    bank = Bank(2, (0, 1, 5), (2, 9))
    states = np.zeros((1, bank.states))
    pieces = [bank.advance(states, piece[None]) for piece in np.split(inputs, [1, 4, 30])]
    np.testing.assert_allclose(np.hstack(pieces), expected, atol=1e-12)


def test_a_bin_counts_the_thresholds_that_a_value_exceeds():
    random = np.random.default_rng(1)
    features = np.array([random.normal(size=500), random.random(500) < 0.02, np.zeros(500)])
    binned = Binned.of(features)
    np.testing.assert_array_equal(binned.bins, (features[..., None] > binned.thresholds[:, None]).sum(axis=2))


def test_a_tree_finds_a_corner_and_its_leaves_are_shrunken_means():
    features = np.random.default_rng(2).choice([-1.0, 0.0, 1.0], (4, 600))
    targets = 3.0 * (features[1] > 0) * (features[3] > -1)
    forest = boost(Binned.of(features), targets, np.full(600, np.nan), trees=1, depth=2, rate=1, seed=0)
    assert sorted(forest.features[0]) == [1, 3]
    leaf = np.array([1, 2]) @ (features[forest.features[0]] > forest.thresholds[0][:, None])
    means = np.bincount(leaf, targets - targets.mean()) / (np.bincount(leaf) + LEAF_RIDGE)
    np.testing.assert_allclose(forest(features), targets.mean() + means[leaf], atol=1e-6)


def test_boosting_stops_when_the_held_out_rows_gain_nothing():
    random = np.random.default_rng(3)
    features, noise, held = random.normal(size=(3, 1000)), random.normal(size=1000), np.arange(1000) >= 700
    parts = np.where(held, np.nan, noise), np.where(held, noise, np.nan)
    assert len(boost(Binned.of(features), *parts, trees=300, depth=4, rate=0.1, seed=0).leaves) < 30


def test_a_network_learns_each_output_from_its_own_measured_rows():
    features = np.random.default_rng(4).uniform(-1, 1, (2, 2000))
    truth = np.column_stack([abs(features[0]) + 5, 0.01 * features[0] * features[1]])
    targets = truth.copy()
    targets[::2, 0] = targets[1::2, 1] = np.nan
    network = train_network(features, targets, units=(16, 16), steps=1500, decay=0.01, sparsity=0.1, seed=0)
    assert (rms(network(features) - truth) < 0.1 * truth.std(axis=0)).all()


def test_an_offset_follows_the_measurements_and_then_fades():
    outputs, offsets = np.zeros((1, 5, 1)), np.zeros((1, 1))
    add_offsets(np.array([[0.5, 0.8]]), offsets, np.array([[[1], [np.nan], [1]]]), outputs)
    assert outputs.ravel() == pytest.approx([0, 0.4, 0.2, 0.42, 0.21])
