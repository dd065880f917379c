import json

import numpy as np
import pytest
from scipy.spatial import KDTree

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.bunny import bunny_cases, bunny_trial
from sinkhorn_cpd.bench.cases import generator, reoriented
from sinkhorn_cpd.bench.modelnet import modelnet_cases, modelnet_trial
from sinkhorn_cpd.bench.npz import read_npz
from sinkhorn_cpd.bench.scans import scan_cases
from sinkhorn_cpd.bench.shapes import made_up_shape

SHAPE = made_up_shape(3000)


def gaps(trial):
    return KDTree(sc.Linear(trial.truth)(trial.source)).query(trial.target)[0]


def ragged(arrays):
    boxed = np.empty(len(arrays), object)
    boxed[:] = arrays
    return boxed


def test_a_bunny_trial_has_the_stated_overlap_clutter_and_angle():
    trial = bunny_trial(SHAPE, generator(0), noise=0, outlier=0.3, overlap=0.6, rotation=70)
    assert len(trial.target) == 1800
    assert np.count_nonzero(gaps(trial) > 1e-9) == 540
    assert sc.metrics.rotation_error(trial.truth, np.eye(4)) == pytest.approx(70)


def test_reorienting_keeps_the_truth_and_the_origin():
    trial = bunny_trial(SHAPE, generator(0), noise=0, outlier=0)
    turned = reoriented(trial, generator(1))
    assert gaps(turned).max() < 1e-9
    assert sc.metrics.rotation_error(trial.truth, turned.truth) > 5
    np.testing.assert_allclose(sc.Linear(turned.truth)(turned.origin), trial.truth[:3, 3], atol=1e-12)


def test_a_case_does_not_depend_on_which_others_run():
    few, many = bunny_cases(axes=["rotation"], trials=1), bunny_cases(trials=2)
    [same] = [case for case in many if case.labels == few[0].labels]
    assert len(many) == 54
    np.testing.assert_array_equal(same.load().target, few[0].load().target)


def test_a_modelnet_trial_draws_each_cloud_on_its_own():
    trial = modelnet_trial(made_up_shape(8192), generator(0))
    assert trial.source.shape == trial.target.shape == (2048, 3)
    assert 0.005 < np.median(gaps(trial)) < 0.05


def test_the_authors_archive_is_read(tmp_path):
    clouds = [SHAPE[:50].astype(">f4"), np.asfortranarray(SHAPE[:70])]
    same_size = np.array([SHAPE[:5], SHAPE[5:10]], dtype=object)
    turns, shifts = np.stack([np.eye(3)] * 2), np.ones((2, 3))
    np.savez_compressed(
        tmp_path / "data.npz", source=ragged(clouds), target=same_size, R_gt=turns, t_gt=shifts
    )
    trials = [case.load() for case in modelnet_cases(tmp_path / "data.npz")]
    for trial, source, target in zip(trials, clouds, same_size, strict=True):
        np.testing.assert_array_equal(trial.source, source)
        np.testing.assert_array_equal(trial.target, target)
        np.testing.assert_array_equal(trial.truth[:3, 3], 1)


def test_an_archive_cannot_call_anything(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    np.savez(tmp_path / "data.npz", source=ragged([Touch()]))
    with pytest.raises(sc.InputError, match="only NumPy arrays"):
        read_npz(tmp_path / "data.npz", ["source"])
    assert not (tmp_path / "touched").exists()


def test_a_damaged_archive_is_named(tmp_path):
    (tmp_path / "data.npz").write_text("no archive")
    with pytest.raises(sc.InputError, match=r"data\.npz: not a sound"):
        modelnet_cases(tmp_path / "data.npz")


def test_scan_pairs_are_chosen_by_list_and_overlap(tmp_path):
    pair = {"source": "a.npy", "target": "b.npy", "matrix": np.eye(4).tolist()}
    pairs = [pair | {"overlap": 0.2, "benchmark": "3DLoMatch"}, pair | {"overlap": 0.6}]
    (tmp_path / "pairs.json").write_text(json.dumps(pairs))
    assert [case.limits for case in scan_cases(tmp_path, benchmark="3dlomatch")] == [(15, 0.3)]
    assert [case.limits for case in scan_cases(tmp_path, min_overlap=0.3)] == [(5, np.inf)]
    with pytest.raises(sc.InputError, match="no pair"):
        scan_cases(tmp_path, min_overlap=0.9)
