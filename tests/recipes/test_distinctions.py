"""What sets a method apart from plain CPD or ICP shows in its result. Each test also runs without it."""

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.bench.warps import errors, made_up_warp
from sinkhorn_cpd.metrics import rmse
from sinkhorn_cpd.recipes import icp, warps

pytestmark = [
    pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning"),
    pytest.mark.parametrize("seed", range(3)),
]


def warp_error(source, target, truth, method, model="nonrigid", **options):
    moved = sc.register(source, target, model=model, method=method, **options).transform(source)
    return errors(moved, truth)["percent"]


@pytest.mark.parametrize(("method", "model"), [("bcpd", "nonrigid"), ("tps-rpm", "tps")])
def test_a_known_deformation_is_undone(seed, method, model):
    rng, source = np.random.default_rng(seed), made_up_shape(600, seed)
    truth = made_up_warp(source, rng, 0.1)(source)
    affine = errors(sc.fit(source, truth, model="affine").transform(source), truth)["percent"]
    own = warp_error(source, rng.permutation(truth), truth, method, model)
    assert own < 0.1 < affine / 10


def test_bcpds_mixing_weights_follow_an_uneven_target(seed, monkeypatch):
    rng, source = np.random.default_rng(seed), made_up_shape(300, seed)
    truth = made_up_warp(source, rng, 0.03)(source)
    target = np.repeat(truth, np.where(source[:, 0] > 0.2, 20, 1), axis=0)
    target = target + rng.normal(0, 0.06, target.shape)

    def error():
        return warp_error(source, target, truth, sc.BCPD(kappa=0.5, sigma=0.08), init=np.eye(4))

    own = error()
    monkeypatch.setattr(warps, "Bayesian", lambda mixture, *_: mixture)
    assert own < 0.75 * error()


def test_bcpd_grows_freely_however_stiff_its_warp(seed):
    source, stiff = made_up_shape(300, seed), sc.Nonrigid(smoothness=30)
    own, plain = (warp_error(source, 1.3 * source, 1.3 * source, name, stiff) for name in ("bcpd", "cpd"))
    assert own < 1 < plain / 10


def test_sparse_icp_ignores_a_moved_part_within_its_reach(seed, monkeypatch):
    rng, source = np.random.default_rng(seed), made_up_shape(800, seed)
    truth = random_motion(rng, 0.01, 2)
    target = truth(source + 0.04 * (source[:, :1] > np.quantile(source[:, 0], 0.7)))

    def error():
        return rmse(source, sc.register(source, target, method="sparse-icp", init=np.eye(4)), truth)

    own = error()
    monkeypatch.setattr(icp, "Sparse", lambda model, power: model)
    assert own < 0.002 < error() / 5


def test_lm_icp_slides_along_a_surface_in_fewer_steps(seed, monkeypatch):
    source, truth = made_up_shape(3000, seed), random_motion(np.random.default_rng(seed), 0.05, 20)
    target = truth(made_up_shape(3000, seed, 1))

    def run():
        result = sc.register(source, target, method=sc.LMICP(max_distance=1.0, iterations=12))
        return rmse(source, result, truth)

    own = run()
    monkeypatch.setattr(icp, "Marquardt", lambda closest, cost: closest)
    assert own < 0.015 < run() / 2
