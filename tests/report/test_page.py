"""The report, as a browser with no network draws it."""

import html
import os
import re

import numpy as np
import pytest
from report.browser import drawn

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.report import write_report

SHAPE = made_up_shape(1500)
MARKUP = "<img src=x onerror=document.title='run'><b>&amp;{{ 7*7 }}\".ply"


@pytest.mark.skipif(os.name != "posix", reason="needs a file name with markup")
def test_the_page_draws_offline_and_shows_markup_as_text(tmp_path):
    sc.write(source := tmp_path / MARKUP, SHAPE + 0.1)
    sc.write(target := tmp_path / "b.ply", SHAPE)
    page = tmp_path / "report.html"
    assert main(["register", str(source), str(target), "--report", str(page), "--tolerance", "0.01"]) == 0
    body, printed = drawn(page)
    assert 'data-drawn="yes"' in body and not re.search("Uncaught|Content Security Policy", printed)
    assert html.unescape(re.search(r'id="source">([^<]*)</b>', body)[1]) == MARKUP and "<img src" not in body
    assert re.findall(r'id="(\w+)" class="js-plotly-plot"', body) == [
        "view",
        "map",
        "histogram",
        "convergence",
    ]
    assert len(re.findall(r'id="scene2?"', body)) == 3 and "WebGL is not supported" not in body
    assert 'id="verdict">good<' in body and "100.00% within 0.01" in body
    np.testing.assert_allclose(
        np.loadtxt(re.search("<pre>(.*?)</pre>", body, re.DOTALL)[1].splitlines())[:3, 3], -0.1, atol=1e-3
    )


def test_a_failed_plan_with_missing_rows_still_gets_a_page(tmp_path):
    points = np.vstack([SHAPE[:, :2], [np.nan, 0]])
    result = sc.Result(sc.Linear.identity(2), "failed", ("<i>why</i>",), 0.0, np.nan)
    write_report(tmp_path / "a.html", result, sc.Cloud(points), sc.Cloud(points), ("a", "b"))
    assert "&lt;i&gt;why" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_the_notebook_view_resolves_map_coordinates():
    target = SHAPE + np.array([600_000, 5_300_000, 500])
    figure = sc.register(target + 0.1, target).plot()
    _, before, fixed, after = (np.column_stack([trace.x, trace.y, trace.z]) for trace in figure.data)
    np.testing.assert_allclose(after, fixed, atol=2e-3)
    np.testing.assert_allclose(before - before.mean(axis=0), SHAPE - SHAPE.mean(axis=0), atol=1e-5)
