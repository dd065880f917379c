"""The Triton kernel against dense float64 sums."""

import subprocess
import sys

import numpy as np
import pytest
from oracle import DenseBackend

from sinkhorn_cpd.kernels.bvh import spatial_order
from sinkhorn_cpd.kernels.shaped import FLATTENED, ROUND, TRICUBE

DENSE = DenseBackend()


@pytest.fixture
def tiled(card):
    """A back end with a card's block shape, which the interpreter does not otherwise use."""
    from sinkhorn_cpd.kernels.cuda.backend import CARD, CudaBackend

    return CudaBackend(card.device, CARD)


def clouds(rows, columns, dimension, seed=0):
    rng = np.random.default_rng(seed)
    queries, references = rng.random((rows, dimension)), rng.random((columns, dimension))
    return queries[spatial_order(queries)], references[spatial_order(references)], rng.random(columns)


def assert_moments(backend, queries, references, weights, sigma, reach):
    loaded = backend.load(queries), backend.load(references), weights, sigma, reach
    found, expected = backend.moments(*loaded), DENSE.moments(queries, references, weights, sigma, reach)
    assert expected[0].any()
    np.testing.assert_allclose(backend.sums(*loaded), expected[0], rtol=2e-4)
    np.testing.assert_allclose(found[0], expected[0], rtol=2e-4)
    np.testing.assert_allclose(found[1], expected[1], atol=1e-4 * sigma, rtol=0)
    np.testing.assert_allclose(found[2], expected[2], atol=2e-4 * sigma**2, rtol=0)
    assert all(part.dtype == np.float64 and part.flags.c_contiguous for part in found)


@pytest.mark.parametrize(
    ("rows", "columns", "dimension"), [(1, 1, 3), (17, 33, 3), (16, 256, 2), (5, 257, 3), (9, 40, 5)]
)
def test_sizes_at_the_edges_of_blocks(tiled, rows, columns, dimension):
    assert_moments(tiled, *clouds(rows, columns, dimension), 0.3, 1.5)


def test_subnormal_sums_survive_a_division_that_flushes_them(card, monkeypatch):
    """That of Triton 3.4 and 3.5 does; the interpreter is made to do likewise."""
    from triton.runtime.interpreter import InterpreterBuilder

    def divide(*both):
        return np.divide(*(np.where(abs(side) < np.finfo(np.float32).tiny, 0, side) for side in both))

    monkeypatch.setattr(
        InterpreterBuilder, "create_precise_divf", lambda b, *both: b.binary_op(*both, divide)
    )
    queries, references, _ = clouds(9, 40, 3)
    found = card.moments(card.load(queries), card.load(references), np.full(40, 1e-40), 0.5, 3.0)
    np.testing.assert_allclose(
        found[1], DENSE.moments(queries, references, np.ones(40), 0.5, 3.0)[1], atol=1e-3
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_clouds(card, seed):
    rng = np.random.default_rng(seed)
    dimension = (2, 3, 4, 32)[seed % 4]
    rows, columns = rng.integers(1, 900 if dimension < 32 else 200, 2)
    sigma = rng.uniform(0.03, 0.2) * dimension**0.5
    assert_moments(card, *clouds(rows, columns, dimension, seed), sigma, rng.uniform(3, 8) * sigma)


@pytest.mark.parametrize("columns", [4096, 4097, 70_000])
def test_far_blocks_are_skipped_at_every_depth_of_the_tree(tiled, columns):
    _, references, weights = clouds(1, columns, 3)
    rng = np.random.default_rng(1)
    for row in (0, columns // 2, columns - 1):
        queries = references[row] + rng.normal(0, 0.005, (16, 3))
        far = np.linalg.norm(references - references[row], axis=1) > 0.9
        loaded = tiled.load(queries), tiled.load(references)
        # A visited reference spoils the sums with its NaN, even from beyond the reach.
        found = tiled.sums(*loaded, np.where(far, np.nan, weights), 0.01, 0.04)
        assert far.any()
        np.testing.assert_allclose(found, DENSE.sums(queries, references, weights, 0.01, 0.04), rtol=2e-4)


def test_rows_in_any_order_and_no_limit_to_the_reach(card):
    rng = np.random.default_rng(0)
    assert_moments(card, rng.random((50, 3)), rng.random((700, 3)), rng.random(700), 0.2, np.inf)


def test_a_query_with_nothing_in_reach_is_its_own_mean(card):
    queries, references, weights = clouds(20, 300, 3)
    queries[3], queries[7] = 5.0, -1e30
    sums, means, variances = card.moments(card.load(queries), card.load(references), weights, 0.1, 0.5)
    assert np.flatnonzero(sums == 0).tolist() == [3, 7]
    assert (means[[3, 7]] == queries[[3, 7]]).all() and not variances[[3, 7]].any()


@pytest.mark.parametrize(("floor", "power", "uniform"), [(1e-12, 0.5, 0), (0.3, 0.9, 0), (0, 1, 0.01)])
def test_scalings(card, floor, power, uniform):
    queries, references, weights = clouds(70, 90, 3)
    rest = weights, 0.05, 0.15, np.arange(1.0, 71), floor, power, uniform
    found = card.scalings(card.load(queries), card.load(references), *rest)
    expected = DENSE.scalings(queries, references, *rest)
    assert not expected[1].all()
    np.testing.assert_allclose([np.asarray(part) for part in found], expected, rtol=1e-4)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("form", [ROUND, FLATTENED, TRICUBE])
def test_shaped_sums(tiled, form, dimension):
    queries, references, weights = clouds(12, 270, dimension)
    axes, sigma, reach = np.random.default_rng(2).normal(size=references.shape), 0.1, 0.4
    offsets = references - queries[:, None]
    squares = (offsets**2).sum(axis=2)
    if form == FLATTENED:
        across = (offsets * axes).sum(axis=2)
        offsets, squares = offsets + across[..., None] * axes, squares + across**2
    r = np.sqrt(squares) / reach
    kernel = (r * (1 - r**3) ** 2 if form == TRICUBE else np.exp(-squares / 2 / sigma**2)) * (r < 1) * weights
    shares = kernel / kernel.sum(axis=1, keepdims=True)
    expected = (
        kernel.sum(axis=1),
        np.einsum("ij,ijk->ik", shares, offsets),
        np.einsum("ij,ij->i", shares, squares),
        np.einsum("ij,jk,jl->ikl", shares, axes, axes),
    )
    found = tiled.shaped_sums(tiled.load(queries), tiled.load(references), weights, axes, form, sigma, reach)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-6)


# A driver that only names its target lets Triton bind and compile a launch exactly as it would on an H100.
COMPILE = r"""
import re, subprocess, sys, types, torch, triton
from triton.backends.compiler import GPUTarget
from sinkhorn_cpd.kernels.cuda.backend import CARD
from sinkhorn_cpd.kernels.cuda.gauss import FORMS, MOMENTS, OPTIONS, gauss

triton.runtime.driver.set_active(types.SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
))
for dimension, form in [*((3, form) for form in FORMS), (2, MOMENTS), (4, MOMENTS)]:
    kernel, *others = (
        gauss.warmup(torch.empty(64), first, dimension, form, *CARD, grid=(1, 1), **OPTIONS)
        for first in (0, 1, 7, 16)
    )
    assert all(other is kernel for other in others), "another first job compiles the kernel again"
    assert re.search(r"\.target sm_90", kernel.asm["ptx"])
    with open(sys.argv[1], "wb") as stream:
        stream.write(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", sys.argv[1]]
    print(*re.findall(r"STACK:\d+", subprocess.check_output(command, text=True)))
"""


def test_every_form_compiles_for_sm_90_and_stays_in_registers(torch, plain_environment, tmp_path):
    command = [sys.executable, "-c", COMPILE, tmp_path / "kernel.cubin"]
    environment = plain_environment | {"TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["STACK:0"] * 7, done.stderr
