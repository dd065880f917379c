"""Survey files made by laspy alone, and PDAL to read ours."""

import os
import shutil
import subprocess

import laspy
import numpy as np
import pyproj
import pytest

_PLAN = np.random.default_rng(0).uniform(0, 60, (600, 2))
_HEIGHTS = 4 * np.sin(_PLAN[:, 0] / 7) * np.cos(_PLAN[:, 1] / 11) + _PLAN[:, 0] ** 2 / 400
GROUND = (np.column_stack([_PLAN, _HEIGHTS]) + np.array([700_000, 4_900_000, 110])).round(3)  # in UTM 10


def survey(path, points, crs=None, version="1.4", point_format=None, records=(), week=False, **dimensions):
    point_format = {"1.4": 6}.get(version, 1) if point_format is None else point_format
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.offsets = points.min(axis=0).round()
    header.scales = np.where(np.ptp(points, axis=0) < 0.1, 1e-9, 1e-4)
    header.global_encoding.gps_time_type = int(not week)
    if crs:
        header.add_crs(pyproj.CRS(crs))
    header.vlrs += records
    data = laspy.LasData(header)
    data.xyz = points
    for name, values in dimensions.items():
        data[name] = np.broadcast_to(values, len(points))
    data.write(path)


def keyed(path, points, keys):
    """Write LAS 1.2 with these GeoTIFF keys."""
    doubles = [value for _, value in sorted(keys.items()) if isinstance(value, float)]
    rows = [(1, 1, 0, len(keys))]
    rows += [
        (k, 34736, 1, doubles.index(v)) if isinstance(v, float) else (k, 0, 1, v)
        for k, v in sorted(keys.items())
    ]
    records = [laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes())]
    records += [laspy.VLR("LASF_Projection", 34736, "", np.array(doubles).tobytes())] * bool(doubles)
    survey(path, points, version="1.2", records=records)


def pdal(*arguments):
    if not (program := shutil.which(os.environ.get("SCPD_TEST_PDAL", "pdal"))):
        pytest.skip("PDAL is not installed; point SCPD_TEST_PDAL at it")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=True).stdout
