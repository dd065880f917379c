"""The paper's call against its authors' program, their published errors and the dense oracle."""

import csv
from pathlib import Path

import numpy as np
import pytest
from oracle import dense_sinkhorn_cpd
from scenes import blob, motion

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.bunny import bunny_cases
from sinkhorn_cpd.metrics import rotation_error

PARITY = sorted((Path(__file__).parent / "data" / "paper-parity").glob("*.npz"))


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    return blob(rng, 300), motion((10, -15, 20), (0.2, 0, -0.1))(blob(rng, 260, noise=0.02))


@pytest.mark.parametrize("path", PARITY, ids=lambda path: path.stem)
def test_it_follows_the_authors_program(path):
    case = {name: value[()] for name, value in np.load(path).items()}
    expected = [case.pop(name) for name in ("R", "t", "sigma2_history")]
    turn, shift, history = sc.sinkhorn_cpd(**case)
    assert abs(turn - expected[0]).max() < 1e-4
    assert abs(shift - expected[1]).max() < 1e-4
    assert history == pytest.approx(expected[2], rel=0.01)


@pytest.mark.parametrize("taus", [(1, 1), (0.3, 4)])
def test_it_follows_the_dense_oracle(taus, pair):
    ours, dense = (call(*pair, *taus, max_iter=25, tol=0) for call in (sc.sinkhorn_cpd, dense_sinkhorn_cpd))
    assert abs(ours[0] - dense[0]).max() < 1e-4
    assert ours[2] == pytest.approx(dense[2], rel=1e-3)


@pytest.mark.parametrize("change", [motion(scale=1e-3), motion(scale=1e3), motion(shift=(6e5, 5.3e6, 500))])
def test_unit_and_offset_do_not_matter(change, pair):
    usual, other = sc.sinkhorn_cpd(*pair), sc.sinkhorn_cpd(*map(change, pair))
    moved = change.inverse()(change(pair[0]) @ other[0].T + other[1])
    assert abs(moved - pair[0] @ usual[0].T - usual[1]).max() < 1e-5
    assert np.divide(other[2], change.scale**2) == pytest.approx(usual[2], rel=1e-3)


@pytest.mark.parametrize(("column", "tau_y"), [("SinkhornCPD_tau1.0", 1.0), ("SinkhornCPD_tau0.1", 0.1)])
def test_published_errors_are_reproduced(column, tau_y, data):
    with (data / "paper-bunny" / "published.csv").open() as file:
        rows = {tuple(row.values())[:4]: float(row["rre"]) for row in csv.DictReader(file)}
    for case in bunny_cases(data / "paper-bunny", axes=["noise"], trials=1):
        trial = case.load()
        found = sc.Linear.from_parts(*sc.sinkhorn_cpd(trial.source, trial.target, tau_y=tau_y)[:2])
        published = rows[column, *map(str, case.labels.values())]
        assert rotation_error(found, trial.truth) == pytest.approx(published, rel=0.05)
