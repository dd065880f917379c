"""Every method, with every model and option that it accepts, gives a finite result or an `InputError`.

CI runs this with `NUMBA_BOUNDSCHECK=1` too. `SCPD_TEST_SEEDS` multiplies the draws.
"""

import os
import zlib
from contextlib import suppress
from dataclasses import fields
from functools import partial
from inspect import signature

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.recipes import FITS, METHODS
from sinkhorn_cpd.recipes.base import WARPS

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning", "ignore::RuntimeWarning")

DRAWS = 6 * int(os.environ.get("SCPD_TEST_SEEDS", 1))
MODELS = ("rigid", "similarity", "affine", *WARPS)
CALLS = [
    *(("register", name, model) for name, recipe in METHODS.items() for model in recipe.models),
    *(("fit", name, model) for name, recipe in FITS.items() for model in recipe.fits),
    *(("register", "auto", model) for model in MODELS),
]

# Each turns (N, D) normal draws into a cloud.
CLOUDS = {
    "volume": lambda p: p,
    "surface": lambda p: p / np.linalg.norm(p, axis=1, keepdims=True) * (1 + 0.3 * np.sin(3 * p[:, :1])),
    "plane": lambda p: p * (np.arange(p.shape[1]) > 0),
    "sheet": lambda p: p * np.where(np.arange(p.shape[1]), 1, 1e-9),
    "line": lambda p: p[:, :1] * np.ones(p.shape[1]),
    "lattice": np.round,
    "two places": lambda p: np.sign(p[:, :1]) * np.ones(p.shape[1]),
    "far clusters": lambda p: p + 1e7 * np.sign(p[:, :1]),
    "mostly one point": lambda p: p * (np.arange(len(p)) < 4)[:, None],
    "a stray": lambda p: p * np.where(np.arange(len(p)), 1, 1e30)[:, None],
    "gaps": lambda p: np.where(p > 1.5, np.nan, np.where(p < -2, np.inf, p)),
    "heavy tails": lambda p: p**9,
}
WEIGHTS = {
    "even": lambda rng, p: rng.random(len(p)) * 10.0 ** rng.choice([-300, 0, 300]),
    "one giant": lambda rng, p: np.where(np.arange(len(p)) == 1, 10.0 ** rng.choice([9, 20, 50, 300]), 1),
    "any range": lambda rng, p: 10 ** (rng.uniform(-1, 1, len(p)) * rng.choice([10, 40, 300])),
    "gaussian": lambda rng, p: np.exp(-np.nansum((p - p[1]) ** 2, axis=1).clip(0, 9) / (2 * 0.03**2 * 3)),
    "few": lambda rng, p: 1.0 * (np.arange(len(p)) < 4),
}


def pick(rng, values):
    return list(values)[rng.integers(len(values))]


def draw_method(rng, recipe, unit):
    """Set about half of the options, to values from all over what their checks allow."""
    options = {}
    for option in fields(recipe):
        if option.name in recipe.choices:
            value = pick(rng, recipe.choices[option.name])
        elif isinstance(option.default, bool):
            value = not option.default
        elif isinstance(option.default, int):
            value = pick(rng, [1, 2, 20])
        elif option.name in recipe.shares + recipe.fractions:
            value = pick(rng, [1e-300, 1e-9, 0.3, 0.9, 1 - 1e-12] + [0] * (option.name in recipe.shares))
        else:
            value = pick(rng, [1e-300, 1e-30, 1e-6, 1e6, 1e30, 1e300, *(unit * np.array([0.01, 0.1, 1, 5]))])
        options |= {option.name: value} if rng.random() < 0.4 else {}
    return recipe(**{"iterations": 25} | options if hasattr(recipe, "iterations") else options)


def draw_call(rng, call, name, model):
    """Return the source, the target, the options, and the names of what was drawn."""
    recipe = (METHODS if call == "register" else FITS).get(name)
    size = pick(rng, getattr(recipe, "dimensions", None) or ((2, 3) if model in WARPS else (2, 3, 3, 5)))
    count, unit = pick(rng, [size + 1, 7, 17, 100, 100, 300]), pick(rng, [1, 1, 1, 1e-12, 1e12])
    kinds = [pick(rng, CLOUDS if rng.random() < 0.6 else ["surface"]) for _ in range(2)]
    source, target = (CLOUDS[kind](rng.normal(size=(count, size))) * unit for kind in kinds)
    if rng.random() < 0.6:
        kinds[1], turn = "a copy", np.linalg.qr(np.eye(size) + 0.1 * rng.normal(size=(size, size)))[0]
        target = source @ (turn * np.sign(turn.diagonal())) + pick(rng, [0, 0.1 * unit])
    options = {"model": model, "allow_mirror": rng.random() < 0.2, "threads": 1}
    options["method"] = draw_method(rng, recipe, unit) if recipe else name
    if model in WARPS:
        modes = (rng.normal(size=(2, count, size)) * unit, [pick(rng, [0, 0.01, 1e6]), 0.01])
        kind = {"nonrigid": sc.Nonrigid, "tps": sc.ThinPlate, "shape": sc.ShapeModel}[model]
        options["model"] = kind(*modes[: 2 * (model == "shape")], smoothness=pick(rng, [1e-3, 1, 1, 1e6]))
    sides = {"weights": source} if call == "fit" else {"source_weights": source, "target_weights": target}
    for side, points in sides.items():
        if rng.random() < 0.4:
            kinds.append(pick(rng, WEIGHTS))
            options[side] = WEIGHTS[kinds[-1]](rng, points / unit)
    if rng.random() < 0.2 and model in MODELS[:2]:
        options["lock"] = [axis for axis in ("tx", "ty", "tz", "rx", "ry", "rz") if rng.random() < 0.6]
    if rng.random() < 0.2:
        options["init"] = sc.Linear.from_parts(np.eye(size), np.full(size, unit * pick(rng, [0, 3, 1e20])))
    if rng.random() < 0.2 and call == "register":
        rows = rng.integers(count, size=pick(rng, [1, 2, 5]))
        options["landmarks"] = source[rows], target[rows]
    if rng.random() < 0.4 and hasattr(recipe, "guesses") and call == "fit":
        options["noise_bound"] = unit * pick(rng, [1e-200, 1e-9, 0.05, 1e9, 1e200])
    if rng.random() < 0.5 and name == "sdp":
        options[pick(rng, ["normals", "directions"])] = np.round(rng.normal(size=(count, 3)))
    return source, target, options, f"{count} × {size} in {unit:g}, {kinds}"


def check(call, source, target, options):
    """Return whether there was a result."""
    try:
        result = getattr(sc, call)(source, target, **options)
    except sc.InputError:
        return False
    rows = source[np.isfinite(source).all(axis=1)]
    for transform in (result.transform, *result.alternatives):
        assert np.isfinite(transform(rows)).all()
    assert 0 <= result.overlap <= 1 + 1e-9 and 0 <= result.confidence <= 1
    assert np.isfinite(result.rmse) or result.verdict == "failed"
    assert np.isfinite(result.history).all()
    assert result.covariance is None or np.isfinite(result.covariance).all()
    return True


@pytest.mark.parametrize("method", ["ransac", "irls", "gnc"])
def test_robust_fits_find_an_affine_map(method):
    source = made_up_shape(200)
    truth = sc.Linear.from_parts(np.eye(3) + 0.2 * np.tri(3), np.ones(3))
    target = np.vstack([truth(source[:170]), np.random.default_rng(0).normal(size=(30, 3))])
    result = sc.fit(source, target, method, model="affine")
    np.testing.assert_allclose(result.matrix, truth.matrix, atol=1e-6)


@pytest.mark.parametrize("model", ["rigid", "affine"])
def test_weights_that_vanish_beside_the_largest_count_as_zero(model):
    points = made_up_shape(3000)
    with pytest.raises(sc.InputError, match="1 of its 400 rows are finite and have a weight above 1e-10"):
        sc.register(points[:400], points[:400], model=model, target_weights=np.r_[1e50, np.ones(399)])
    steep = np.exp(-np.square(points - points[0]).sum(axis=1) / (2 * 0.03**2))
    found, expected = (
        sc.register(points, points + 0.002, model=model, init=np.eye(4), source_weights=weights).matrix
        for weights in (steep, steep * (steep > 1e-10))
    )
    assert np.isfinite(found).all() and np.array_equal(found, expected)


@pytest.mark.parametrize("call", [sc.register, sc.compare, partial(sc.register, model="nonrigid")])
@pytest.mark.parametrize(
    ("faces", "cause"),
    [
        ([[0, 1, 2, 3]], "split the polygons"),
        ([[0, 1, 2], [0, 1, 2, 3]], "split the polygons"),
        ([[1, 2, 3], [4, 5, 6]], "count from 0"),
        ([[-1, 2, 3]], "beyond the 6"),
        ([[0.5, 1, 2]], "integers"),
    ],
)
def test_bad_faces_are_named(call, faces, cause):
    with pytest.raises(sc.InputError, match=cause):
        call(*[sc.Cloud(made_up_shape(6), faces=faces)] * 2)


@pytest.mark.parametrize("value", [3, True, [3], 1.5, {"a": 1}, "q"])
@pytest.mark.parametrize(
    "call",
    [sc.register, sc.fit, sc.compare, lambda *pair, **o: sc.register_many(pair, **o)],
    ids=["register", "fit", "compare", "merge"],
)
def test_an_option_of_the_wrong_type_works_or_is_named(call, value):
    points = made_up_shape(60)
    for name in list(signature(sc.register_many if call.__name__ == "<lambda>" else call).parameters)[2:]:
        if name not in ("scheduler", "device"):  # a string there names a machine or a card
            with suppress(sc.InputError):
                assert call(points, points, **{name: value}), name


@pytest.mark.parametrize(("call", "name", "model"), CALLS)
def test_a_finite_result_or_an_input_error(call, name, model):
    results, draw = 0, 0
    while draw < DRAWS or not results:
        assert draw < DRAWS + 30, "every call was refused"
        rng = np.random.default_rng([zlib.crc32(f"{call} {name} {model}".encode()), draw])
        source, target, options, drawn = draw_call(rng, call, name, model)
        print(draw, drawn, options["method"], *options)
        results, draw = results + check(call, source, target, options), draw + 1
