"""With β and λ, `cpd` and `bcpd` against dense programs of the papers' equations."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import digamma

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.bench.warps import made_up_warp
from sinkhorn_cpd.geometry.pyramid import Pyramid
from sinkhorn_cpd.matching.mixture import box_volume

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")


def normalised(points):
    return (points - points.mean(axis=0)) / np.sqrt(points.var(axis=0).sum())


def bent_pair(seed, dimension):
    rng = np.random.default_rng(seed)
    source = made_up_shape(120, seed)[:, :dimension]
    target = made_up_warp(source, rng)(source)[:110] + rng.normal(0, 0.01, (110, dimension))
    return normalised(source), normalised(np.vstack([target, rng.uniform(-1, 1, (5, dimension))]))


def dense_cpd(y, x, beta, lambda_, w, iterations):
    (m, d), n = y.shape, len(x)
    g, moved = np.exp(-cdist(y, y, "sqeuclidean") / (2 * beta**2)), y
    variance = cdist(y, x, "sqeuclidean").mean() / d
    for _ in range(iterations):
        p = np.exp(-cdist(moved, x, "sqeuclidean") / (2 * variance))
        p /= p.sum(axis=0) + (2 * np.pi * variance) ** (d / 2) * w / (1 - w) * m / n
        mass = p.sum(axis=1, keepdims=True)
        moved = y + g @ np.linalg.solve(mass * g + lambda_ * variance * np.eye(m), p @ x - mass * y)
        variance = np.sum(p * cdist(moved, x, "sqeuclidean")) / (p.sum() * d)
    return moved, variance


def dense_bcpd(y, x, beta, lambda_, omega, kappa, variance, iterations):
    (m, d), volume = y.shape, box_volume(Pyramid(x))
    g = np.exp(-cdist(y, y, "sqeuclidean") / (2 * beta**2)) / lambda_
    moved, doubts, alpha, s, r, t = y, np.zeros(m), np.full(m, 1 / m), 1.0, np.eye(d), np.zeros(d)
    for _ in range(iterations):
        p = np.exp(-(cdist(moved, x, "sqeuclidean") + s**2 * d * doubts[:, None]) / (2 * variance))
        p *= (1 - omega) * alpha[:, None] / (2 * np.pi * variance) ** (d / 2)
        p /= p.sum(axis=0) + omega / volume
        nu, total = p.sum(axis=1), p.sum()
        covariance = np.linalg.solve(np.eye(m) + s**2 / variance * g * nu, g)
        u = y + s**2 / variance * covariance @ (p @ ((x - t) @ r / s) - nu[:, None] * y)
        alpha, doubts = np.exp(digamma(kappa + nu) - digamma(kappa * m + total)), covariance.diagonal()
        mean_x, mean_u, doubt = p.sum(axis=0) @ x / total, nu @ u / total, nu @ doubts / total
        cross = (p @ (x - mean_x)).T @ (u - mean_u) / total
        left, _, right = np.linalg.svd(cross)
        r = left @ np.diag([*np.ones(d - 1), np.linalg.det(left @ right)]) @ right
        s = np.trace(r.T @ cross) / (nu @ np.square(u - mean_u).sum(axis=1) / total + d * doubt)
        t = mean_x - s * r @ mean_u
        moved = s * u @ r.T + t
        variance = np.sum(p * cdist(moved, x, "sqeuclidean")) / (total * d) + s**2 * doubt
    return moved, variance


SETTINGS = [(0, 3, 2.0, 2.0), (1, 2, 2.0, 3.0), (2, 3, 0.4, 20.0), (3, 3, 1.0, 100.0)]


@pytest.mark.parametrize("iterations", [3, 80])
@pytest.mark.parametrize(("seed", "dimension", "beta", "lambda_"), SETTINGS)
def test_cpd_follows_its_paper(seed, dimension, beta, lambda_, iterations):
    source, target = bent_pair(seed, dimension)
    method = sc.CPD(0.2, by_volume=False, iterations=iterations, beta=beta, lambda_=lambda_)
    result = sc.register(source, target, model="nonrigid", method=method)
    moved, variance = dense_cpd(source, target, beta, lambda_, 0.2, len(result.history) - 1)
    assert abs(result.transform(source) - moved).max() < 1e-4
    assert result.history[-1] ** 2 == pytest.approx(variance, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("iterations", [3, 80])
@pytest.mark.parametrize(("seed", "dimension", "beta", "lambda_"), SETTINGS)
def test_bcpd_follows_its_paper(seed, dimension, beta, lambda_, iterations):
    source, target = bent_pair(seed, dimension)
    method = sc.BCPD(outliers=0.1, kappa=3, sigma=0.4, iterations=iterations, beta=beta, lambda_=lambda_)
    result = sc.register(source, target, model="nonrigid", method=method)
    moved, variance = dense_bcpd(source, target, beta, lambda_, 0.1, 3, 0.4**2, len(result.history) - 1)
    assert abs(result.transform(source) - moved).max() < 1e-4
    assert result.history[-1] ** 2 == pytest.approx(variance, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("recipe", [sc.CPD, sc.BCPD])
def test_the_papers_values_serve_in_any_unit_and_the_warp_is_stored(recipe, tmp_path):
    source, target = bent_pair(0, 3)
    options = {"model": "nonrigid", "method": recipe(beta=2, iterations=30)}
    expected = sc.register(source, target, **options).transform(source)
    sc.register(700 * source + 5e5, 1000 * target - 3e6, **options).transform.save(tmp_path / "warp.json")
    found = sc.load_transform(tmp_path / "warp.json")(700 * source + 5e5)
    np.testing.assert_allclose((found + 3e6) / 1000, expected, atol=1e-4)


@pytest.mark.parametrize("model", ["rigid", "tps", sc.Nonrigid(smoothness=2)])
def test_the_published_prior_is_refused_where_it_would_not_act(model):
    with pytest.raises(sc.InputError, match="beta and lambda_"):
        sc.register(*bent_pair(0, 3), model=model, method=sc.CPD(beta=2, lambda_=2))
