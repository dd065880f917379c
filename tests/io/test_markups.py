"""Slicer's markups."""

import numpy as np
import pytest

import sinkhorn_cpd as sc


def test_an_unknown_status_is_refused_and_drops_no_point(tmp_path):
    sc.write(path := tmp_path / "marks.mrk.json", np.eye(3))
    path.write_text(path.read_text().replace('"defined"', '"Defined"', 1))
    with pytest.raises(sc.InputError, match="control point 1 has the unknown positionStatus 'Defined'"):
        sc.read(path)
