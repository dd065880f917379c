"""What goes to the card, when, and for how long."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import DenseBackend

from sinkhorn_cpd.kernels.backend import backend_for


def sweeps(backend, size=40, dimension=3, count=2):
    """Return the means after some Sinkhorn sweeps between two random clouds."""
    rng = np.random.default_rng(size)
    one, other = backend.load(rng.random((size, dimension))), backend.load(rng.random((size + 7, dimension)))
    columns = np.ones(size + 7)
    for _ in range(count):
        rows, _ = backend.scalings(one, other, columns, 0.2, 1.5, np.ones(size), 1e-12, 0.5)
        columns, _ = backend.scalings(other, one, rows, 0.2, 1.5, np.ones(size + 7), 1e-12, 0.5)
    return backend.moments(one, other, columns, 0.2, 1.5)[1]


def test_a_chain_of_sweeps_is_one_trip(card, trips, launches):
    np.testing.assert_allclose(sweeps(card), sweeps(DenseBackend()), atol=1e-6)
    assert (trips, launches) == ([1], [1] * 5)


def test_a_long_chain_is_cut(card, trips, monkeypatch):
    monkeypatch.setattr("sinkhorn_cpd.kernels.cuda.backend._LONGEST_CHAIN", 2)
    np.testing.assert_allclose(sweeps(card, count=3), sweeps(DenseBackend(), count=3), atol=1e-6)
    assert len(trips) == 3


def test_calls_share_launches_and_get_their_own_results(card, trips, launches):
    settings = [(5, 3, 1), (600, 3, 1), (30, 3, 2), (30, 2, 1)]
    found = card.together(lambda setting: sweeps(card, *setting), settings)
    assert trips == [4] and max(launches) == 3
    for means, setting in zip(found, settings, strict=True):
        np.testing.assert_array_equal(means, sweeps(card, *setting))


def test_more_jobs_than_a_grid_holds(card, launches, monkeypatch):
    monkeypatch.setattr("sinkhorn_cpd.kernels.cuda.launch.MOST_JOBS", 2)
    found = card.together(lambda size: sweeps(card, size, count=0), [4, 5, 6])
    assert launches == [2, 1]
    np.testing.assert_allclose(found[2], sweeps(DenseBackend(), 6, count=0), atol=1e-6)


def test_a_large_pair_waits_for_no_other(card, trips):
    card.together(lambda points: sweeps(backend_for("cuda", points), count=0), [10, 10**6, 10])
    assert trips == [1, 2]


def test_threads_may_share_a_back_end(card):
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda size: sweeps(card, size, count=1), range(5, 11)))
    for size, means in enumerate(found, 5):
        np.testing.assert_allclose(means, sweeps(DenseBackend(), size, count=1), atol=1e-6)


def test_points_stay_on_the_card_only_while_in_use(card):
    from sinkhorn_cpd.kernels.cuda.backend import _IDLE_TRIPS

    points = card.load(np.random.default_rng(0).random((30, 3)))
    arguments = points, points, np.ones(30), 0.2, 1.0
    expected, home = card.sums(*arguments), points.home
    for _ in range(_IDLE_TRIPS + 1):
        card.sums(*arguments)
    assert points.home is home and home() is not None
    for _ in range(_IDLE_TRIPS):
        sweeps(card, count=0)
    assert home() is None
    np.testing.assert_array_equal(card.sums(*arguments), expected)


def test_a_copy_for_another_process_has_no_address(card):
    points = card.load(np.eye(3))
    card.sums(points, points, np.ones(3), 1.0, 3.0)
    backend, copy = pickle.loads(pickle.dumps((card, points)))
    assert backend is card and copy.home() is None


def test_only_the_job_that_does_not_fit_fails(card, torch, monkeypatch):
    from sinkhorn_cpd.kernels.cuda import backend

    def cramped(jobs, *rest, run=backend.run):
        if sum(job.size for job in jobs) > 100:
            raise torch.OutOfMemoryError
        return run(jobs, *rest)

    def attempt(size):
        try:
            return len(sweeps(card, size, count=0))
        except MemoryError as error:
            return str(error)

    monkeypatch.setattr(backend, "run", cramped)
    first, second, third = card.together(attempt, [10, 200, 20])
    assert (first, third) == (10, 20) and "too little free memory" in second
    with pytest.raises(MemoryError):
        card.together(lambda size: sweeps(card, size), [200, 20])
    assert attempt(90) == 90  # the abandoned jobs are gone
