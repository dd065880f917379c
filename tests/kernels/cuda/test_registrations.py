"""Whole registrations through the Triton kernel."""

import csv
from dataclasses import dataclass

import numpy as np
import pytest
from oracle import dense_sinkhorn_cpd

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.recipes import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")

# Nearest neighbours and features stay on the CPU.
HARD = {"icp", "icp-plane", "gicp", "lm-icp", "sparse-icp", "fgr", "teaser", "ransac", "scs"}
SOFT = [(name, model, {}) for name in METHODS if name not in HARD for model in METHODS[name].models]
SOFT += [("filterreg", "rigid", {"planes": True, "sigma": 0.1})]
SOFT += [("kc", "rigid", {"kernel": kernel}) for kernel in ("epanechnikov", "tricube")]


@dataclass(frozen=True)
class Brief(sc.SinkhornCPD):
    iterations: int = 2


def pair(seed=0, count=120, angle=20):
    """Return a source, a noisy and moved copy, and the motion."""
    rng, source = np.random.default_rng(seed), made_up_shape(count, seed=seed)
    motion = random_motion(rng, 0.3, angle)
    return source, motion(source + rng.normal(0, 0.01, source.shape)), motion


@pytest.mark.parametrize("options", [{"max_iter": 12}, {"tau_x": 5, "tau_y": 0.5, "L": 3, "max_iter": 4}])
def test_the_papers_call_follows_the_dense_algorithm(launches, options):
    source, target, _ = pair()
    source /= np.linalg.norm(source, axis=1).max()
    found = sc.sinkhorn_cpd(source, target, device="cuda", **options)
    assert launches
    for one, other in zip(found, dense_sinkhorn_cpd(source, target, **options), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4, rtol=0)


def test_a_registration_runs_to_its_end_with_one_trip_an_iteration(trips):
    source, target, motion = pair()
    found = sc.register(source, target, method="sinkhorn-cpd", device="cuda")
    assert found.converged and sc.metrics.rotation_error(found, motion.matrix) < 1
    assert len(trips) == len(found.history) - 1
    expected = sc.register(source, target, method="sinkhorn-cpd")
    np.testing.assert_allclose(found.matrix, expected.matrix, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "model", "options"), SOFT)
def test_every_soft_method_and_model_reaches_the_card(launches, name, model, options):
    source, target, _ = pair()
    method = METHODS[name](iterations=3, **options)
    if model == "shape":
        model = sc.ShapeModel(np.sin(3 * source)[None], [1e-3])
    found = sc.register(source, target, method=method, model=model, device="cuda")
    assert launches
    expected = sc.register(source, target, method=method, model=model)
    np.testing.assert_allclose(found.transform(source), expected.transform(source), atol=1e-4, rtol=0)


def test_the_default_warp_reaches_the_card(launches):
    source, _, motion = pair()
    target = motion(source + 0.05 * np.sin(3 * source[:, ::-1]))
    found = sc.register(source, target, model="nonrigid", device="cuda")
    assert launches and found.verdict == "good"
    np.testing.assert_allclose(found.transform(source), target, atol=2e-3, rtol=0)


def test_a_cuda_tensor_selects_its_card_unless_a_device_is_named(launches, torch):
    class Posing(torch.Tensor):
        is_cuda, device = True, torch.device("cuda:0")

    source, target, _ = pair()
    tensor = torch.tensor(target, requires_grad=True)
    tensor = tensor.cuda() if torch.cuda.is_available() else tensor.as_subclass(Posing)
    method = sc.SinkhornCPD(iterations=1)
    for call in (
        lambda **where: sc.sinkhorn_cpd(source, tensor, L=1, max_iter=1, **where),
        lambda **where: sc.register(tensor, source, method=method, **where),
        lambda **where: sc.register_batch([(source, tensor)], method=method, **where),
    ):
        call(device="cpu")
        assert not launches
        call()
        assert launches
        launches.clear()


def test_a_batch_shares_launches_and_survives_a_bad_pair(launches):
    pairs = [pair(seed, 60 + 30 * seed)[:2] for seed in range(3)]
    pairs.insert(1, (np.zeros((9, 3)), pairs[0][1]))
    method = sc.SinkhornCPD(iterations=4)
    found = sc.register_batch(pairs, method=method, device="cuda", workers=1)
    assert max(launches) == 3 and "distinct points" in found[1].reasons[0]
    expected = sc.register_batch(pairs, method=method, workers=1)
    for index in (0, 2, 3):
        np.testing.assert_allclose(found[index].matrix, expected[index].matrix, atol=1e-4, rtol=0)


def test_a_batch_on_processes_can_go_on_without_the_card(card, tmp_path):
    pairs, method = [pair(seed)[:2] for seed in range(3)], sc.SinkhornCPD(iterations=2)
    first = sc.register_batch(pairs[:2], tmp_path, method=method, device="cuda", workers=1)
    second = sc.register_batch(pairs, tmp_path, method=method, workers=1)
    assert [result.resumed for result in second] == [True, True, False]
    expected = sc.register(*pairs[1], method=method)
    np.testing.assert_allclose(first[1].matrix, expected.matrix, atol=1e-4, rtol=0)


def test_the_commands_take_a_device(launches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(METHODS, "sinkhorn-cpd", Brief)
    options = ["--method", "sinkhorn-cpd", "--device", "cuda"]
    for name, points in zip(("source.npy", "target.npy"), pair()[:2], strict=True):
        np.save(name, points)
    main(["register", "source.npy", "target.npy", *options])
    assert set(launches) == {1}
    assert main(["bench", "bunny", "--axis", "noise", "--trials", "1", "-o", "b.csv", *options]) == 0
    assert max(launches) == 5
    with (tmp_path / "b.csv").open(newline="") as stream:
        assert [float(row["time"]) > 0 for row in csv.DictReader(stream)] == [True] * 5
