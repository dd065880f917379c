"""One HTML file that needs no network."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..cloud import Array, Cloud
from ..geometry.mesh import sample_surface
from ..io import PathLike, atomic_write
from ..jobs.identity import release
from ..plotting import figures
from ..result import Result
from . import words

if TYPE_CHECKING:
    from ..deviation import Deviation

_MEASURED = 200_000  # source points measured for the page of a registration


def write_report(
    path: PathLike,
    result: Result,
    source: Cloud,
    target: Cloud,
    names: tuple[str, str],
    tolerance: float | None = None,
) -> None:
    """Write the verdict, the clouds before and after, their deviation, the convergence and the matrix."""
    from ..deviation import compare

    points = surface(source)
    sample = points[figures.sample_rows(points, _MEASURED)]
    aligned = result.transform(sample)
    deviation = compare(aligned, target, tolerance=tolerance)
    plots = {"view": figures.plot(sample, surface(target), result.transform)}
    if result.history:
        plots["convergence"] = figures.convergence(result.history)
    lines = words.result_lines(result, source.points)
    del lines["Verdict"]
    sampled = source.faces is not None or len(points) > _MEASURED
    content = {"result": result, "lines": lines, "matrices": words.matrix_lines(result), "sampled": sampled}
    _write(path, names, aligned, deviation, plots, content)


def write_comparison(path: PathLike, points: Array, deviation: "Deviation", names: tuple[str, str]) -> None:
    """Write the deviation of `points` as a map, a histogram and figures."""
    _write(path, names, points, deviation, {}, {"result": None, "sampled": len(points) < deviation.count})


def surface(cloud: Cloud) -> Array:
    if cloud.faces is None or not len(cloud.faces):
        return cloud.points
    return sample_surface(cloud.points, cloud.faces, 2 * figures.SHOWN)


def _write(
    path: PathLike,
    names: tuple[str, str],
    points: Array,
    deviation: "Deviation",
    plots: dict[str, Any],
    content: dict[str, Any],
) -> None:
    plots = plots | {
        "map": (figures.plan_view if deviation.scales else figures.deviation_map)(points, deviation),
        "histogram": figures.histogram(deviation),
    }
    content |= {"names": names, "deviation": deviation, "figures": words.deviation_lines(deviation)}
    write_page(path, "page.html", plots, content | {"stamp": stamp()})


def stamp() -> str:
    return f"{datetime.now().astimezone():%Y-%m-%d %H:%M %z}, with sinkhorn-cpd {release()}"


def write_page(path: PathLike, template: str, plots: dict[str, Any], content: dict[str, Any]) -> None:
    """Fill a template of this package. Each of the `plots` is drawn in the element that has its name."""
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from plotly.offline import get_plotlyjs

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(template).render(
        content,
        plots={name: json.loads(figure.to_json()) for name, figure in plots.items()},
        plotly=get_plotlyjs() if plots else "",
    )
    with atomic_write(path) as stream:
        stream.write(page.encode("utf-8", "replace"))
