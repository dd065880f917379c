"""Elevation models, checked against rasterio itself."""

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # of affine, about *
rasterio = pytest.importorskip("rasterio")
PLACE = rasterio.Affine(2, 0, 600_000, 0, -2, 5_300_000)


def height(x, y):
    return 500 + 0.3 * (x - 600_000) + 4 * np.sin((y - 5_300_000) / 30)


def model(path, place=PLACE, raised=0.0, **options):
    heights = height(*place * np.meshgrid(np.arange(50) + 0.5, np.arange(40) + 0.5)).astype("f4") + raised
    heights[10:14, 20:25] = -32768
    layout = {"width": 50, "height": 40, "count": 1, "dtype": "float32", "nodata": -32768}
    with rasterio.open(path, "w", **layout | {"crs": "EPSG:32633", "transform": place} | options) as file:
        file.write(np.broadcast_to(heights, (file.count, 40, 50)).astype(file.dtypes[0]))
    return np.where(heights < 0, np.nan, heights)


def heights_in(path):
    with rasterio.open(path) as file:
        x, y = file.transform * np.meshgrid(np.arange(file.width) + 0.5, np.arange(file.height) + 0.5)
        return x, y, file.read(masked=True).filled(np.nan), file.profile | {"bands": file.descriptions}


@pytest.mark.parametrize("place", [PLACE, PLACE * rasterio.Affine.rotation(20)], ids=["north up", "turned"])
def test_a_model_comes_back_as_it_was(tmp_path, place):
    heights = model(tmp_path / "a.TIF", place)
    cloud = sc.read(tmp_path / "a.TIF")
    assert len(cloud) == 1980 and "33N" in cloud.metadata["crs"]
    np.testing.assert_allclose(cloud.points[:, 2], height(*cloud.points[:, :2].T), atol=1e-4)
    sc.write(tmp_path / "b.tiff", cloud)
    _, _, bands, profile = heights_in(tmp_path / "b.tiff")
    np.testing.assert_array_equal(bands[0], heights)
    assert (profile["transform"], profile["crs"].to_epsg(), profile["dtype"]) == (place, 32633, "float32")


def test_a_moved_model_is_interpolated_on_its_own_grid(tmp_path):
    model(tmp_path / "a.tif")
    sc.write(tmp_path / "b.tif", sc.Linear.from_parts(np.eye(3), [6.7, -0.9, 1])(sc.read(tmp_path / "a.tif")))
    x, y, bands, profile = heights_in(tmp_path / "b.tif")
    errors = abs(bands[0] - 1 - height(x - 6.7, y + 0.9))
    assert np.nanpercentile(errors, 90) < 0.005 and np.isfinite(errors).sum() > 1950
    assert profile["transform"].a == 2 and profile["transform"].c % 2 == 0


def test_scattered_points_become_cells_and_say_so(tmp_path):
    x, y = np.random.default_rng(0).uniform((600_000, 5_300_000), (600_060, 5_300_050), (9000, 2)).T
    with pytest.warns(sc.LossWarning, match="'kind'.*cells 1 wide"):
        sc.write(tmp_path / "a.tif", sc.Cloud(np.column_stack([x, y, height(x, y)]), {"kind": x > 0}))
    x, y, bands, _ = heights_in(tmp_path / "a.tif")
    assert np.isfinite(bands).mean() > 0.99 and np.nanpercentile(abs(bands[0] - height(x, y)), 95) < 0.01


def test_the_change_between_two_models_is_a_band(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model("a.tif", raised=0.5), model("b.tif")
    assert main(["compare", "a.tif", "b.tif", "--method", "m3c2", "-o", "c.tif"]) == 0
    _, _, bands, profile = heights_in("c.tif")
    assert profile["bands"] == ("elevation", "deviation", "level_of_detection", "significant")
    assert np.nanmedian(bands[1]) == pytest.approx(0.475, abs=0.02) and np.nanmin(bands[3]) == 1


@pytest.mark.filterwarnings("ignore")
def test_what_is_no_elevation_model_is_refused(tmp_path):
    model(tmp_path / "photo.tif", count=3, dtype="uint8", nodata=None)
    model(tmp_path / "plain.tif", transform=None, crs=None)
    (tmp_path / "torn.tif").write_bytes((tmp_path / "plain.tif").read_bytes()[:7])
    for name, message in (("photo", "in colour"), ("plain", "no place"), ("torn", "not valid GeoTIFF")):
        with pytest.raises(sc.InputError, match=message):
            sc.read(tmp_path / f"{name}.tif")
