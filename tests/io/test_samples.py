"""Files from other projects, against the counts and bounds that independent readers found."""

import json
from importlib.util import find_spec

import numpy as np

import sinkhorn_cpd as sc


def test_every_sample_matches_its_record(data):
    for name, expected in json.loads((data / "formats" / "expected.json").read_text()).items():
        if name.endswith(".e57") and not find_spec("pye57"):
            continue
        points = sc.read(data / "formats" / name).points
        finite = points[np.isfinite(points).all(axis=1)]
        assert (len(points), len(finite)) == (expected["points"], expected["finite_points"]), name
        # The independent readers round the digits of ASCII PLY and PCD to float32; ours keep them.
        close = 1e-7 if expected["note"].startswith("ascii") or name == "vertex_lists.ply" else 1e-14
        box = [finite.min(axis=0), finite.max(axis=0)]
        np.testing.assert_allclose(box, [expected["min"], expected["max"]], close, 1e-15, err_msg=name)
