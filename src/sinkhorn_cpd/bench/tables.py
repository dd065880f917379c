"""Summaries of benchmark rows, as tables of text and as plots of error against level."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..io import PathLike, atomic_write
from .sheet import Row

Table = list[list[str]]  # the first row is the header


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    """Return the rows by their value in a column, in order of first appearance."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def statistic(rows: Iterable[Row], column: str, summary: Callable[[Any], Any] = np.mean) -> float:
    """Summarise the finite values of a column; NaN if there are none."""
    values = [row[column] for row in rows if np.isfinite(row[column])]
    return float(summary(values)) if values else np.nan


def summary_table(rows: Sequence[Row]) -> Table:
    """One line for each method. A pair that raised an error counts as a miss."""
    header = ["method", "pairs", "recall %", "mean RE °", "median RE ° of hits", "mean TE", "mean RMSE"]
    table = [[*header, "median ms", "misses called good"]]
    for method, own in grouped(rows, "method").items():
        hits = [row for row in own if row["success"] == 1]
        wrong = sum(row["verdict"] == "good" and row["success"] != 1 for row in own)
        figures = [
            statistic(own, "rre"),
            statistic(hits, "rre", np.median),
            statistic(own, "rte"),
            statistic(own, "rmse"),
            1000 * statistic(own, "time", np.median),
        ]
        table.append(
            [
                *(method, str(len(own)), f"{100 * len(hits) / len(own):.1f}"),
                *map(figure, figures),
                str(wrong) if any(row["verdict"] for row in own) else "-",
            ]
        )
    return table


def sweep_table(rows: Sequence[Row], column: str = "rre", summary: Callable[[Any], Any] = np.mean) -> Table:
    """One line for each method and one column for each level."""
    levels = sorted(grouped(rows, "level"))
    table = [["method", *(f"{level:g}" for level in levels)]]
    for method, own in grouped(rows, "method").items():
        cells = grouped(own, "level")
        table.append([method, *(figure(statistic(cells.get(at, ()), column, summary)) for at in levels)])
    return table


def figure(value: float) -> str:
    """Three significant digits, with no exponent for large values."""
    return "-" if np.isnan(value) else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def as_text(table: Table) -> str:
    """Lay a table out with its first column on the left and the others on the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    )


def plot_sweeps(
    rows: Sequence[Row], path: PathLike, column: str = "rre", title: str = "rotation error, °"
) -> None:
    """Write one offline HTML page: the mean and the median of a column against the level, for each axis."""
    from plotly.colors import qualitative
    from plotly.subplots import make_subplots

    axes, methods = grouped(rows, "axis"), list(grouped(rows, "method"))
    plot = make_subplots(2, len(axes), shared_yaxes=True, shared_xaxes=True)
    summaries: list[Callable[[Any], Any]] = [np.mean, np.median]
    for line, summary in enumerate(summaries, 1):
        plot.update_yaxes(title_text=f"{summary.__name__} {title}", row=line, col=1)
        for place, (axis, sweep) in enumerate(axes.items(), 1):
            plot.update_xaxes(title_text=axis, row=2, col=place)
            for method, own in grouped(sweep, "method").items():
                cells = sorted(grouped(own, "level").items())
                plot.add_scatter(
                    x=[level for level, _ in cells],
                    y=[statistic(cell, column, summary) for _, cell in cells],
                    name=method,
                    legendgroup=method,
                    showlegend=line == place == 1,
                    line_color=qualitative.Dark24[methods.index(method) % 24],
                    row=line,
                    col=place,
                )
    plot.update_yaxes(type="log").update_layout(template="plotly_white")
    with atomic_write(path, text=True) as stream:
        stream.write(plot.to_html(config={"displaylogo": False}))
