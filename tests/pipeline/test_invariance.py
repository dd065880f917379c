"""What must not change the answer of `register`."""

import pickle

import numpy as np
import pytest
from scenes import blob, error, motion

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion


@pytest.fixture
def pair(rng):
    source, truth = blob(rng, 4000), random_motion(rng, 1.0)
    return source[source[:, 0] > -0.3], truth(blob(rng, 4000)), truth


@pytest.mark.parametrize("model", ["rigid", "similarity"])
@pytest.mark.parametrize("change", [motion(scale=1e-3), motion(scale=1e3), motion(shift=(6e5, 5e6, 500))])
def test_unit_and_offset(change, model, pair):
    source, target, _ = pair
    usual, other = sc.register(source, target, model=model), sc.register(*map(change, pair[:2]), model=model)
    assert error(change.inverse() @ other.transform @ change, usual.transform, source) < 1e-5
    assert other.verdict == usual.verdict == "good"
    assert other.rmse == pytest.approx(usual.rmse * change.scale, rel=1e-3)


def test_pose_and_row_order(pair, rng):
    source, target, truth = pair
    first, second = random_motion(rng, 5.0), random_motion(rng, 5.0)
    result = sc.register(rng.permutation(first(source)), rng.permutation(second(target)))
    assert error(second.inverse() @ result.transform @ first, truth, source) < 0.005
    assert result.verdict == "good"


def test_runs_and_thread_counts_give_the_same_bits(pair):
    first, *others = (sc.register(*pair[:2], threads=threads) for threads in (1, 1, 2))
    assert all((other.matrix == first.matrix).all() and other.rmse == first.rmse for other in others)


def test_a_prepared_target_gives_the_same_result_each_time(pair, rng):
    source, target, _ = pair
    prepared = sc.prepare(target)
    sc.register(blob(rng, 700), prepared)
    assert (sc.register(source, prepared).matrix == sc.register(source, target).matrix).all()


def test_rows_of_weight_zero_are_as_if_deleted(pair, rng):
    source, target, _ = pair
    kept = rng.random(len(source)) > 0.3
    spoilt = np.where(kept[:, None], source, source + 0.05)
    result = sc.register(spoilt, target, source_weights=kept)
    assert (result.matrix == sc.register(source[kept], target).matrix).all()
    assert (result.correspondences().rows[~kept] == -1).all()


def test_missing_values_are_dropped_and_row_numbers_kept(pair):
    source, target, _ = pair
    holed = np.insert(source, [0, 5, 5], [[np.nan, 0, 0], [0, np.inf, 0], [-np.inf] * 3], axis=0)
    usual, result = sc.register(source, target), sc.register(holed, np.vstack([[np.nan] * 3, target]))
    assert result.dropped == (3, 1)
    assert (result.matrix == usual.matrix).all()
    rows = usual.correspondences().rows
    assert (result.correspondences().rows == np.insert(rows + (rows >= 0), [0, 5, 5], -1)).all()


@pytest.mark.parametrize("method", ["auto", "sinkhorn-cpd"])
@pytest.mark.parametrize("junk", ["no returns", "no returns on a map", "duplicates", "a far stray"])
def test_junk_does_not_pull_the_fit(junk, method, rng):
    def spoilt(points):
        extra = {"duplicates": np.repeat(points[:300], 20, axis=0), "a far stray": [[1e7, -1e7, 0]]}
        return np.vstack([place(points), extra.get(junk, np.zeros((6000, 3)))])

    source, truth = blob(rng), motion((10, -12, 8), (0.4, 0.2, -0.3))
    source, place = source[source[:, 2].argsort()], motion(shift=np.multiply((6e5, 5e6, 500), "map" in junk))
    result = sc.register(spoilt(source), spoilt(truth(blob(rng))), method=method)
    assert error(result.transform @ place, place @ truth, source) < (0.005 if method == "auto" else 0.02)
    assert result.verdict == "good"


def test_the_matrix_acts_on_column_vectors_from_source_to_target(pair):
    source, target, truth = pair
    result = sc.register(source, target)
    by_hand = (result.matrix @ np.column_stack([source, np.ones(len(source))]).T).T[:, :3]
    assert abs(by_hand - result.transform(source)).max() < 1e-12
    assert abs(by_hand - truth(source)).max() < 0.01


def test_the_inputs_are_left_alone_and_may_change_afterwards(pair):
    source, target, _ = pair
    copies = source.copy(), target.copy()
    result = sc.register(*copies)
    assert (copies[0] == source).all() and (copies[1] == target).all()
    copies[0][:], copies[1][:] = 0, 0
    assert (result.correspondences().rows == sc.register(source, target).correspondences().rows).all()


@pytest.mark.parametrize("flat", [False, True])
def test_a_result_can_be_sent_to_another_process(flat, pair):
    source, target = (
        np.pad(points[abs(points[:, 2]) < 0.03, :2], ((0, 0), (0, 1))) for points in pair[:1] * 2
    )
    result = sc.register(*((source, target) if flat else pair[:2]), progress=lambda *_: None)
    sent = pickle.loads(pickle.dumps(result))
    assert (sent.matrix == result.matrix).all()
    assert (sent.covariance == result.covariance).all()
    assert (sent.correspondences().rows == result.correspondences().rows).all()
