"""Each matcher against its plan written out as a dense matrix, or computed by POT."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sinkhorn_cpd.geometry.cells import Cells
from sinkhorn_cpd.kernels.backend import CPU
from sinkhorn_cpd.matching.correlation import KERNELS, Correlation, Overlap
from sinkhorn_cpd.matching.filtered import Filtered, Flattened
from sinkhorn_cpd.matching.transport import Partial, Softassign, Unbalanced
from sinkhorn_cpd.protocols import State

SIGMA = 0.15


@pytest.fixture(params=[2, 3])
def state(request):
    rng = np.random.default_rng(0)
    thin = np.r_[np.ones(request.param - 1), 0.1]
    source, target = (Cells(rng.uniform(-1, 1, (n, request.param)) * thin, None, 0.2) for n in (150, 200))
    return State(source, target, None, source.points, SIGMA, 0, CPU)


def squares(state):
    return cdist(state.moved, state.target.points, "sqeuclidean")


def settled(matcher, state):
    matches = None
    for _ in range(150):
        matches = matcher.match(state, matches)
    return matches


def assert_plan(matches, plan, state, tolerance=0.01):
    masses = plan.sum(axis=1)
    assert abs(matches.weights / matches.weights.sum() - masses / masses.sum()).sum() < tolerance
    assert (
        abs(masses[:, None] * matches.goals - plan @ state.target.points).sum()
        < tolerance * SIGMA * masses.sum()
    )


@pytest.mark.parametrize("mass", [0.5, 0.8])
def test_partial_transport_with_pot(state, mass):
    ot = pytest.importorskip("ot")
    shares = np.full(150, 1 / 150), np.full(200, 1 / 200)
    plan = ot.partial.entropic_partial_wasserstein(
        *shares, squares(state), 2 * SIGMA**2, mass, numItermax=2000, stopThr=1e-12
    )
    matches = settled(Partial(mass), state)
    assert matches.weights.sum() == pytest.approx(mass, rel=2e-3)
    assert_plan(matches, plan, state, 0.02)


@pytest.mark.parametrize("reach", [0.1, 0.6])
def test_unbalanced_transport_with_pot(state, reach):
    ot = pytest.importorskip("ot")
    shares = np.full(150, 1 / 150), np.full(200, 1 / 200)
    plan = ot.sinkhorn_unbalanced(*shares, squares(state) / 2, SIGMA**2, reach**2)
    assert_plan(settled(Unbalanced(reach), state), plan, state, 0.02)


def test_softassign_leaves_its_slack_unnormalised(state):
    plan = np.pad(np.exp((0.2**2 - squares(state)) / (2 * SIGMA**2)), (0, 1), constant_values=1)
    for _ in range(500):
        plan[:-1] /= plan[:-1].sum(axis=1, keepdims=True)
        plan[:, :-1] /= plan[:, :-1].sum(axis=0)
    matches = settled(Softassign(0.2), state)
    assert np.allclose(matches.weights, plan[:-1, :-1].sum(axis=1), atol=1e-3)
    assert_plan(matches, plan[:-1, :-1], state)


@pytest.mark.parametrize("planes", [False, True])
def test_filterreg(state, planes):
    kernel = np.exp(-squares(state) / (2 * SIGMA**2))
    uniform = 0.3 / 0.7 * (2 * np.pi * SIGMA**2) ** (state.moved.shape[1] / 2) * 200 / 2.0
    plan = kernel / (kernel.sum(axis=1, keepdims=True) + uniform)
    matches = Filtered(0.3, 2.0, planes=planes).match(state, None)
    assert_plan(matches, plan, state)
    expected = np.vdot(plan, squares(state)) / plan.sum() / state.moved.shape[1]
    assert matches.variance(state.moved) == pytest.approx(expected, rel=0.01)


def test_flattened_gaussians_give_the_dense_cost_at_any_pose(state):
    matches = Flattened(0.3, 2.0).match(state, None)
    heights, axes = matches.memory
    assert 4 < np.square(axes).sum(axis=1).max() <= 10

    def costs(points):
        gaps = state.target.points - points[:, None]
        return np.square(gaps).sum(axis=2) + np.einsum("mnd,nd->mn", gaps, axes) ** 2

    kernel = heights * np.exp(-costs(state.moved) / (2 * SIGMA**2))
    uniform = 0.3 / 0.7 * (2 * np.pi * SIGMA**2) ** (state.moved.shape[1] / 2) * 200 / 2.0
    plan = kernel / (kernel.sum(axis=1, keepdims=True) + uniform)
    for moved in (state.moved, 1.1 * state.moved + 0.05):
        assert matches.variance(moved) == pytest.approx(
            np.vdot(plan, costs(moved)) / plan.sum() / moved.shape[1], rel=0.01
        )


@pytest.mark.parametrize("kernel", KERNELS)
def test_correlation_weighs_pairs_by_the_kernels_slope(state, kernel):
    reach2 = (KERNELS[kernel] * SIGMA) ** 2
    profile = {
        "gaussian": lambda d2: np.exp(-d2 / (2 * SIGMA**2)),
        "epanechnikov": lambda d2: np.maximum(1 - d2 / reach2, 0),
        "tricube": lambda d2: np.maximum(1 - (d2 / reach2) ** 1.5, 0) ** 3,
    }[kernel]
    plan = profile(squares(state)) - profile(squares(state) + 1e-9)
    assert_plan(Correlation(kernel).match(state, None), plan, state)


def test_overlap_pulls_down_the_l2_distance(state):
    def distance(moved):
        own, cross = (
            np.exp(-cdist(moved, b, "sqeuclidean") / (2 * SIGMA**2)).mean()
            for b in (moved, state.target.points)
        )
        return own - 2 * cross

    matches = Overlap().match(state, None)
    force = matches.weights[:, None] * (matches.goals - state.moved)
    slope = (distance(state.moved + 1e-4 * force) - distance(state.moved)) / 1e-4
    assert slope == pytest.approx(-2 / SIGMA**2 * np.square(force).sum(), rel=0.02)
