"""The voting kernels and the compatibility graph against dense oracles."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sinkhorn_cpd.kernels.graph import consistency_graph
from sinkhorn_cpd.kernels.voting import AZIMUTHS, correlate, dilate, first_apart, tabulate


@pytest.mark.parametrize("count", [1, 63, 64, 130, 256, 300])
def test_the_graph_joins_matches_of_equal_lengths_and_angles(count):
    source, target = np.random.default_rng(count).random((2, count, 3))
    graph = consistency_graph(source, target, 0.1)
    bits = np.unpackbits(graph.view(np.uint8), axis=1, bitorder="little")
    a, b = cdist(source, source) ** 2, cdist(target, target) ** 2
    margin = np.minimum(0.02 * (a + b) - (a - b) ** 2, np.minimum(a, b) - 0.01)
    assert (bits[:, :count] == (margin > 0))[abs(margin) > 1e-5].all()
    assert not bits[:, count:].any()

    n, m = np.random.default_rng(0).uniform(-0.6, 0.6, (2, count, 3))
    graph = consistency_graph(source, target, 0.1, (n, m), 0.3)
    bits = np.unpackbits(graph.view(np.uint8), axis=1, bitorder="little")
    slants = np.einsum("ik,ijk->ij", n, source - source[:, None]) - np.einsum(
        "ik,ijk->ij", m, target - target[:, None]
    )
    margin = np.min(
        [margin, 0.09 * a + 0.01 - np.maximum(slants**2, slants.T**2), 0.09 - (n @ n.T - m @ m.T) ** 2], 0
    )
    assert (bits[:, :count] == (margin > 0))[abs(margin) > 1e-5].all()


def test_a_table_keeps_at_most_so_many_of_each_key():
    keys = np.random.default_rng(0).integers(-2, 12, 150).astype(np.int32)
    starts, entries = tabulate(keys, np.arange(150, dtype=np.int32), 10, 10)
    for key in range(10):
        kept, rows = entries[starts[key] : starts[key + 1]], np.flatnonzero(keys == key)
        assert len(set(kept) & set(rows)) == len(kept) == min(len(rows), 10)


@pytest.mark.parametrize("seed", range(3))
def test_the_highest_peak_is_the_dense_correlation(seed):
    rng, width, angles = np.random.default_rng(seed), 40, np.array([0.3, 4.0])
    keys, (x, y) = rng.integers(2 * AZIMUTHS, size=900), rng.integers(9, 30, (2, 900))
    table = tabulate(keys.astype(np.int32), (y * width + x).astype(np.int32), 2 * AZIMUTHS, 900)
    voters = np.column_stack([rng.uniform(-5, 5, (60, 3)), rng.integers((0, 1), (2, 99), (60, 2))])
    peaks = np.zeros((2, 3, 3))
    correlate(0, 2, angles, voters, *dilate(*table, width), width, np.array([1, 39, 1, 39]), peaks)
    marked = np.zeros((2 * AZIMUTHS, width, width))
    for down, right in np.ndindex(2, 2):
        marked[keys, y + down, x + right] = 1
    for angle, found in zip(angles, peaks, strict=True):
        dense = np.zeros((width, width))
        for u, v, azimuth, layer, votes in voters:
            place, facing = (
                (u + 1j * v) * np.exp(1j * angle),
                round((azimuth + angle) / (2 * np.pi) * AZIMUTHS),
            )
            image = marked[int(layer) * AZIMUTHS + facing % AZIMUTHS]
            dense += votes * np.roll(image, (-round(place.imag), -round(place.real)), (0, 1))
        votes, column, row = found[found[:, 0].argmax()]
        assert votes == dense.max()
        assert np.hypot(*(np.argwhere(dense == votes) - (row, column)).T).min() < 1


def test_rows_near_an_earlier_one_are_dropped():
    places = np.array([[0.0], [0.9], [1.8], [2.0], [5.0], [9.0]])
    assert first_apart(places, 1.0, 3).tolist() == [0, 2, 4]
