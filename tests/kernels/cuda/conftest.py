"""These tests use a card if there is one, and otherwise run the same kernel in Triton's interpreter."""

import importlib.util
import os

import pytest

from sinkhorn_cpd.kernels.backend import backend_for


@pytest.fixture
def torch():
    if missing := [name for name in ("torch", "triton", "greenlet") if not importlib.util.find_spec(name)]:
        pytest.skip(f'{missing[0]} is absent; install the "gpu" extra')
    return importlib.import_module("torch")


@pytest.fixture
def card(torch, monkeypatch):
    """The back end of device "cuda"."""
    if not torch.cuda.is_available():
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    return backend_for("cuda")


@pytest.fixture
def launches(card, monkeypatch):
    """The number of jobs in each launch."""
    from sinkhorn_cpd.kernels.cuda import launch

    sizes, kernel = [], launch.gauss

    class Counted:
        def __getitem__(self, grid):
            sizes.append(grid[1])
            return kernel[grid]

    monkeypatch.setattr(launch, "gauss", Counted())
    return sizes


@pytest.fixture
def trips(card, monkeypatch):
    """The number of jobs that each trip to the card was made for."""
    from sinkhorn_cpd.kernels.cuda import backend

    sizes, run = [], backend.run
    monkeypatch.setattr(backend, "run", lambda jobs, *rest: sizes.append(len(jobs)) or run(jobs, *rest))
    return sizes


@pytest.fixture
def plain_environment():
    """For a new process in which Triton compiles."""
    return {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
