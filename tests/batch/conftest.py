from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape


@pytest.fixture
def run():
    """A batch on threads, which spares each test the start of processes."""
    with ThreadPoolExecutor(2) as executor:
        yield lambda *arguments, **options: sc.register_batch(*arguments, workers=executor, **options)


@pytest.fixture
def specimens(tmp_path):
    """Write a template and some moved samples of its shape; return the pairs and their true matrices."""

    def write(count, points=1500):
        template, folder, pairs, truths = tmp_path / "template.ply", tmp_path / "specimens", [], []
        folder.mkdir()
        sc.write(template, made_up_shape(points))
        for index in range(count):
            motion = random_motion(np.random.default_rng(index), 0.3, 20)
            sc.write(folder / f"s{index}.ply", motion(made_up_shape(points, seed=index + 1)))
            pairs.append((folder / f"s{index}.ply", template))
            truths.append(motion.inverse().matrix)
        return pairs, truths

    return write
