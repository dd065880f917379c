"""What every method owes its caller, whether it finds its own pairs or is given them."""

from functools import cache

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.metrics import rmse
from sinkhorn_cpd.recipes import FITS, METHODS

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")

CALLS = [("register", name) for name in sc.methods()] + [("fit", name) for name in FITS]
GLOBAL = ("fgr", "teaser", "ransac", "scs")


def outline(count=300):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, count)
    radii = 0.7 + 0.2 * np.sin(2 * angles) + 0.12 * np.cos(3 * angles + 1) + 0.06 * np.sin(5 * angles)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]


def turned(degrees, shift=(0.2, -0.1)):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return sc.Linear.from_parts(np.array([[cosine, -sine], [sine, cosine]]), np.array(shift))


class Case:
    """A method with a pair that it should solve: a moved copy with a little noise."""

    def __init__(self, call, name, dimension=None):
        recipe = (METHODS if call == "register" else FITS).get(name)
        self.call, self.name, self.recipe, rng = getattr(sc, call), name, recipe, np.random.default_rng(1)
        self.model = recipe.models[0] if recipe and call == "register" else "rigid"
        angle = 130 if name in (*GLOBAL, "auto") or call == "fit" else 15
        if dimension == 2 or (recipe and recipe.dimensions == (2,)):
            self.source, self.truth = outline(), turned(angle)
        else:
            self.source, self.truth = made_up_shape(1000) * [1, 0.8, 0.6], random_motion(rng, 0.3, angle)
        self.target = self.truth(self.source) + rng.normal(0, 1e-3, self.source.shape)
        if call == "register":
            self.target = rng.permutation(self.target)
        self.tolerance = 3e-3 if self.model == "rigid" else 1e-2

    def run(self, source=None, target=None, **options):
        clouds = self.source if source is None else source, self.target if target is None else target
        return self.call(*clouds, method=self.name, **{"model": self.model} | options)

    @cache  # noqa: B019
    def usual(self):
        return self.run()


@pytest.fixture(params=CALLS, ids=" ".join, scope="module")
def case(request):
    return Case(*request.param)


def test_known_answer(case):
    result = case.usual()
    assert result.verdict == "good"
    assert rmse(case.source, result, case.truth) < case.tolerance
    if case.model == "rigid":
        assert np.linalg.det(result.matrix) == pytest.approx(1, abs=1e-9)


def test_swapped_inputs_give_the_inverse(case):
    assert rmse(case.target, case.run(case.target, case.source), case.truth.inverse()) < case.tolerance


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_another_unit(case, unit):
    moved = case.run(case.source * unit, case.target * unit).transform(case.source * unit) / unit
    assert abs(moved - case.usual().transform(case.source)).max() < case.tolerance / 10


def test_a_large_offset(case):
    offset = np.array([600_000.0, 5_300_000.0, 500.0])[: case.source.shape[1]]
    moved = case.run(case.source + offset, case.target + offset).transform(case.source + offset) - offset
    assert abs(moved - case.usual().transform(case.source)).max() < case.tolerance / 10


def test_a_repeat_on_one_thread_is_identical(case):
    assert np.array_equal(case.run(threads=1).transform(case.source), case.usual().transform(case.source))


def test_rows_of_weight_zero_are_as_if_deleted(case):
    junk = np.random.default_rng(2).normal(size=(400, case.source.shape[1]))
    weights = np.r_[np.ones(len(case.source)), np.zeros(len(junk))]
    options = (
        {"weights": weights}
        if case.call is sc.fit
        else {"source_weights": weights, "target_weights": weights}
    )
    result = case.run(np.vstack([case.source, junk]), np.vstack([case.target, junk[::-1]]), **options)
    assert rmse(case.source, result, case.usual()) < 1e-6


def test_locks_hold_exactly_or_are_refused(case):
    if case.model != "rigid" or case.name == "sdp":
        with pytest.raises(sc.InputError, match="lock"):
            case.run(lock=["tx"])
        return
    flat, truth = case.source.shape[1] == 2, np.eye(case.source.shape[1] + 1)
    truth[:2, :2], truth[:2, -1] = turned(0 if flat else 12).linear, (0.05, 0.02)
    target = sc.Linear(truth)(case.source) + np.random.default_rng(3).normal(0, 1e-3, case.source.shape)
    matrix = case.run(target=target, lock=["rz"] if flat else ["tz", "rx", "ry"]).matrix
    held = np.s_[:2, :2] if flat else np.s_[2]
    assert abs(matrix - truth)[held].max() < 1e-12
    assert rmse(case.source, matrix, truth) < case.tolerance


def test_init_is_used_or_refused(case):
    far = turned(150) if case.source.shape[1] == 2 else random_motion(np.random.default_rng(4), 5, 150)
    if case.name in GLOBAL or (case.call is sc.fit and case.name != "irls"):
        with pytest.raises(sc.InputError, match="init"):
            case.run(init=far)
        return
    init = (
        far @ sc.Linear(0.5 * (np.eye(len(far.matrix)) + case.truth.matrix)) if case.model != "rigid" else far
    )
    init = far @ case.truth if case.name == "auto" or case.call is sc.fit else init
    assert rmse(case.source, case.run(target=far(case.target), init=init), far @ case.truth) < case.tolerance


@pytest.mark.parametrize(("call", "name"), CALLS)
def test_the_plane_works_or_is_refused(call, name):
    case = Case(call, name, 2)
    if case.recipe and 2 not in (case.recipe.dimensions or (2,)):
        with pytest.raises(sc.InputError, match="not 2-D"):
            case.run()
    else:
        assert rmse(case.source, case.run(), case.truth) < case.tolerance


FURTHER = [
    (name, model) for name, recipe in METHODS.items() for model in recipe.models[1:] if model != "shape"
]


@pytest.mark.parametrize(("name", "model"), FURTHER)
def test_each_further_model_undoes_its_kind_of_strain(name, model):
    case = Case("register", name)
    size = case.source.shape[1]
    strain = 1.15 * np.eye(size) if model == "similarity" else np.eye(size) + 0.1 * np.tri(size)
    truth = case.truth @ sc.Linear.from_parts(strain, np.zeros(size))
    result = case.run(target=np.random.default_rng(0).permutation(truth(case.source)), model=model)
    assert result.verdict == "good"
    assert rmse(case.source, result, truth) < 0.01


def test_a_symmetric_shape_is_not_turned_away_from_its_start():
    """On the few cells that a wide σ would allow, the grid decides the turn."""
    for seed in range(6):
        rng = np.random.default_rng(seed)
        points = rng.uniform(-1, 1, (2, 2000, 3))
        source, target = points / abs(points).max(axis=2, keepdims=True) * [1, 0.35, 0.3]
        truth = random_motion(rng, 0.3, 20)
        assert rmse(source, sc.register(source, truth(target), method="sinkhorn-cpd"), truth) < 0.02


@pytest.mark.parametrize("recipe", METHODS.values())
def test_a_length_that_is_not_positive_is_refused(recipe):
    option = next(name for name in ("sigma", "voxel", "trim") if hasattr(recipe, name))
    with pytest.raises(sc.InputError, match=option):
        recipe(**{option: -1.0})


@pytest.mark.parametrize(
    "name", ["sinkhorn-cpd", "cpd", "lsg-cpd", "rpot", "robot", "em-icp", "rpm", "kc", "gmm"]
)
def test_a_good_guess_is_not_given_up_for_a_larger_overlap(name):
    def rocks(seed, numbers):
        return np.vstack(
            [0.25 * made_up_shape(600, k, seed) + [0.6 * k, 0.4 * (k % 2), 0.3 * (k % 3)] for k in numbers]
        )

    source, target = rocks(0, range(4)), rocks(1, range(1, 6))
    guess = random_motion(np.random.default_rng(0), 0.01, 3)
    assert rmse(source, sc.register(source, target, method=name, init=guess), np.eye(4)) < 0.01
