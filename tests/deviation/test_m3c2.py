from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import sinkhorn_cpd as sc

MAP = np.array([600_000.0, 5_300_000.0, 500.0])


def ground(seed, count=8000, sunk=0.0):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 40, (2, count))
    z = 0.2 * x + np.sin(y / 5) + rng.normal(0, 0.03, count) - sunk * (np.hypot(x - 20, y - 20) < 8)
    return np.column_stack([x, y, z]) + MAP


def from_middle(points):
    return np.linalg.norm(points[:, :2] - MAP[:2] - 20, axis=1)


def test_against_the_definition():
    a, b = ground(0, 1500, 0.3), ground(1, 2000)
    found = sc.compare(a, b, method=sc.M3C2(1.5, 4), max_distance=2)
    expected = []
    for core in a[:200]:
        normal = np.linalg.eigh(np.cov(b[np.linalg.norm(b - core, axis=1) < 4].T))[1][:, 0]
        normal *= np.sign(normal[2])
        heights = [
            along[(np.linalg.norm(np.cross(cloud - core, normal), axis=1) < 1.5) & (abs(along) < 2)]
            for cloud in (a, b)
            for along in [(cloud - core) @ normal]
        ]
        low, high = stats.ttest_ind(*heights, equal_var=False).confidence_interval()
        expected.append([heights[0].mean() - heights[1].mean(), (high - low) / 2])
    ours = np.column_stack([found.distances, found.level_of_detection])[:200]
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=1e-3)


def test_against_py4dgeo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # it writes a log where it is imported
    py4dgeo = pytest.importorskip("py4dgeo")
    a, b = ground(0, sunk=0.15), ground(1)
    epochs = py4dgeo.Epoch(b), py4dgeo.Epoch(a)
    theirs, more = py4dgeo.M3C2(
        epochs=epochs, corepoints=a, cyl_radius=2.0, normal_radii=[3.0], max_distance=5.0
    ).run()
    ours = sc.compare(a, b, method=sc.M3C2(2, 3), max_distance=5)
    assert np.mean(abs(ours.distances - theirs) < 1e-5) > 0.995
    assert np.median(ours.level_of_detection / more["lodetection"]) == pytest.approx(1.01, abs=0.01)


@pytest.mark.parametrize(("sunk", "unit"), [(0.15, 1), (0.15, 1e3), (6, 1)])
def test_subsidence_is_found_with_few_false_alarms(sunk, unit):
    a = ground(0, sunk=sunk)
    found = sc.compare(a * unit, ground(1) * unit, method="m3c2")
    inside, outside = from_middle(a) < 6, from_middle(a) > 11
    assert found.significant[inside].mean() > 0.99 and 0.02 < found.significant[outside].mean() < 0.08
    assert np.median(found.distances[inside]) == pytest.approx(-0.97 * sunk * unit, rel=0.05)


def test_the_level_of_detection_grows_with_the_registrations_covariance():
    a, b = ground(0), ground(1)
    tilt = SimpleNamespace(covariance=np.diag([0, 0, 0, 0.01**2, 0, 0]), pivot=MAP)
    found = sc.compare(a, b, method="m3c2", registration=tilt)
    lever = a[:, 1] - MAP[1]
    assert np.nanmax(abs(found.level_of_detection / (0.0196 * lever) - 1)[lever > 15]) < 0.15
    found = sc.compare(a + np.array([0, 0, 0.1]), b, method="m3c2", registration=0.1)
    assert found.changed == 0 and np.nanmedian(found.level_of_detection) == pytest.approx(0.196, rel=0.02)


def test_positive_is_outside_a_closed_surface_and_one_side_of_a_facade():
    rng = np.random.default_rng(0)
    ball = rng.normal(size=(2, 4000, 3))
    ball /= np.linalg.norm(ball, axis=2, keepdims=True)
    np.testing.assert_allclose(sc.compare(1.05 * ball[0], ball[1], method="m3c2").distances, 0.05, atol=0.01)
    a, b = rng.uniform(0, [0.01, 10, 10], (2, 4000, 3))
    a[:, 0] += 0.1
    assert abs(sc.compare(a, b, method="m3c2").mean) == pytest.approx(0.1, rel=0.02)
    assert sc.compare(a, b, method=sc.M3C2(viewpoint=(-9, 5, 5))).mean == pytest.approx(-0.1, rel=0.02)


def test_missing_rows_and_ground_that_only_one_survey_has_get_nan_on_any_thread_count():
    a, b = ground(0), ground(1)
    a[3] = np.nan
    one, two = (sc.compare(a, b[b[:, 0] < MAP[0] + 20], method="m3c2", threads=count) for count in (1, 2))
    np.testing.assert_array_equal(one.distances, two.distances)
    beyond = ~(a[:, 0] < MAP[0] + 25)
    assert np.isnan(one.distances[beyond]).all() and not one.significant[beyond].any()
    assert sc.compare(b, b, method="m3c2").changed == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "c2c"}, "unknown method"),
        ({"registration": 0.1}, "only M3C2"),
        ({"method": "m3c2", "registration": "a.json"}, "no covariance"),
        ({"max_distance": 0}, "above 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sc.InputError, match=message):
        sc.compare(np.eye(3), np.eye(3), **options)
