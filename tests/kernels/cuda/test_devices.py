"""Choosing the device, and the errors that say what is missing."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.kernels.backend import CPU, backend_for

POINTS = np.random.default_rng(0).random((30, 3))


@pytest.fixture
def machine(torch, monkeypatch):
    """Make torch see some cards, or none."""

    def make(cards, cuda="13.0"):
        monkeypatch.delenv("TRITON_INTERPRET", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cards > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: cards - 1)

    return make


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "mps", 0, ""])
def test_unknown_devices(device):
    with pytest.raises(sc.InputError, match="unknown device"):
        sc.register(POINTS, POINTS, device=device)


@pytest.mark.parametrize(
    ("cards", "cuda", "device", "message"),
    [
        (0, None, "cuda", "built without it"),
        (0, "13.0", "cuda", "needs a CUDA card, and torch finds none"),
        (2, "13.0", "cuda:2", 'no card "cuda:2": torch finds 2'),
    ],
)
def test_a_missing_card(machine, cards, cuda, device, message, tmp_path):
    machine(cards, cuda)
    for call in (sc.sinkhorn_cpd, sc.register):
        with pytest.raises(sc.InputError, match=message):
            call(POINTS, POINTS, device=device)
    with pytest.raises(sc.InputError, match=message):
        sc.register_batch([(POINTS, POINTS)], tmp_path / "out", device=device)
    assert not (tmp_path / "out").exists()


def test_the_card_is_the_named_or_the_current_one(machine, torch):
    from sinkhorn_cpd.kernels.cuda.devices import device_for

    machine(3)
    assert [str(device_for(index)) for index in (None, 0)] == ["cuda:2", "cuda:0"]
    assert backend_for(torch.device("cpu")) is CPU


def test_triton_without_a_compiler(card, torch, monkeypatch):
    from sinkhorn_cpd.kernels.cuda.backend import cuda_backend

    def start():
        raise RuntimeError("Failed to find C compiler.")

    driver = SimpleNamespace(active=SimpleNamespace(get_current_target=start))
    monkeypatch.setattr("triton.runtime.driver", driver)
    with pytest.raises(sc.InputError, match=r"Triton cannot start on cuda:9.*find C compiler"):
        cuda_backend(torch.device("cuda:9"), False)


def test_torch_is_imported_only_for_a_card_and_its_absence_names_the_extra():
    code = """
import sys, numpy as np, sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
points = np.random.default_rng(0).random((30, 3))
[getattr(sc, name) for name in sc.__all__]
sc.sinkhorn_cpd(points, points, device="cpu")
assert not {"torch", "triton", "greenlet"} & set(sys.modules)
sys.modules["torch"] = None
sys.exit(main(["bench", "bunny", "--device", "cuda"]))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'torch is not installed, and device "cuda" needs the "gpu" extra' in " ".join(done.stderr.split())
