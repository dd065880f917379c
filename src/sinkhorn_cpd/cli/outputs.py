"""What a command does with a `Result`: the files it writes, the summary it prints and its exit code."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from .. import io
from ..cloud import Cloud
from ..errors import InputError
from ..io.rewriting import move_file
from ..report import words
from ..result import Result
from ..transforms import Warp
from .console import EXIT_CODES, check_outputs, progress_bar, say, show, show_json


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Outputs:
    """The flags that say what to write.

    Args:
        output: Write the aligned source here, with all its attributes.
        matrix: Write the matrix as plain rows, for CloudCompare, NumPy and Open3D.
        transform: Write the transform, its direction and the verdict as JSON. It also holds a warp.
        pdal: Write a PDAL pipeline.
        meshlab: Write a MeshLab project (.aln or .mlp).
        itk: Write an ITK or 3D Slicer transform (.tfm), which resamples: it leads from target to source.
        field: Write a warp's displacements on a grid (.nrrd or .mha), from source to target.
        pairs: Write a CSV of the matched rows, with both files' ids, the distance and the confidence.
        ras: Files that do not say LPS or RAS are in RAS, and so is the matrix. ITK's files stay in LPS.
        report: Write an offline HTML page with pictures of the result.
        tolerance: The deviation that the report counts as within tolerance.
        force: Write the files even if the verdict is "failed".
        json: Print the result as JSON.
    """

    output: Annotated[Path | None, Parameter(alias="-o")] = None
    matrix: Path | None = None
    transform: Path | None = None
    pdal: Path | None = None
    meshlab: Path | None = None
    itk: Path | None = None
    field: Path | None = None
    pairs: Path | None = None
    ras: bool = False
    report: Path | None = None
    tolerance: float | None = None
    force: bool = False
    json: bool = False

    @property
    def _exports(self) -> dict[str, Path]:
        rows = "npy" if self.matrix and self.matrix.suffix.lower() == ".npy" else "matrix"
        paths = {
            rows: self.matrix,
            "scpd": self.transform,
            "pdal": self.pdal,
            "meshlab": self.meshlab,
            "itk": self.itk,
        }
        return {format: path for format, path in paths.items() if path}

    def check(self, inputs: Iterable[Path | None], warp: bool = False) -> None:
        """Refuse, before any work, outputs that could not be written."""
        check_outputs([self.output, *self._exports.values(), self.field, self.pairs, self.report], inputs)
        if self.output:
            io.check_writable(self.output)
        if warp and self._exports.keys() - {"scpd", "itk"}:
            raise InputError("a warp has no matrix to export; save it with --transform, --itk or --field")
        if self.field:
            from ..io.transforms.fields import check_field_path

            check_field_path(self.field)
            if not warp:
                raise InputError("--field is for warps; save a matrix for ITK with --itk")
        if self.tolerance is not None:
            from ..deviation import check_tolerance

            check_tolerance(self.tolerance)

    def deliver(self, result: Result, source: Cloud, target: Cloud, names: tuple[Path, Path]) -> int:
        """Write the files, print the summary, and return the exit code for the verdict."""
        self.check(names, warp=isinstance(result.transform, Warp))
        facts = {"source": str(names[0]), "target": str(names[1])} | result_facts(result)
        written = [path for path in (self.output, *self._exports.values(), self.field, self.pairs) if path]
        if written and result.verdict == "failed" and not self.force:
            withheld, written = ", ".join(map(str, written)), []
            say(f"not written, because the registration failed: {withheld} (--force writes them)")
        with io.all_or_none():
            if self.output and written and source.metadata.get("sampled"):
                with progress_bar() as progress:
                    move_file(names[0], self.output, result.transform, progress)
            elif self.output and written:
                io.write(self.output, result.transform(source))
            for format, path in self._exports.items() if written else ():
                notes = facts | (_precision(result) if format == "scpd" else {})
                result.transform.save(path, format, ras=self.ras, **notes, alternatives=result.alternatives)
            if self.field and written and isinstance(result.transform, Warp):
                result.transform.export_field(self.field, ras=self.ras)
            if self.pairs and written:
                from .pairs import write_pairs

                write_pairs(self.pairs, result, source, target)
            if self.report:
                from ..report import write_report

                titles = names[0].name, names[1].name
                write_report(self.report, result, source, target, titles, self.tolerance)
                written.append(self.report)
        if self.json:
            matrices = [getattr(one, "matrix", None) for one in (result.transform, *result.alternatives)]
            facts |= words.motion(result.transform, source.points)
            facts |= {"covariance": result.covariance, "pivot": result.pivot}
            facts |= (
                {}
                if not result.paired or result.inliers is None
                else {"outlier_rows": (~result.inliers).nonzero()[0]}
            )
            show_json(
                facts
                | {"matrix": matrices[0], "alternatives": matrices[1:], "written": list(map(str, written))}
            )
        else:
            files = {"Written": "\n".join(map(str, written))} if written else {}
            show(words.result_lines(result, source.points) | words.matrix_lines(result) | files)
        return EXIT_CODES[result.verdict]


def _precision(result: Result) -> dict[str, Any]:
    """Return the pose's covariance for its file, from which `compare` takes it."""
    known = result.covariance is not None and np.isfinite(result.covariance).all()
    return {"covariance": result.covariance, "pivot": result.pivot} if known else {}


def result_facts(result: Result) -> dict[str, Any]:
    """Return the verdict and its evidence as JSON holds them."""
    return {
        "verdict": result.verdict,
        "reasons": result.reasons,
        "confidence": result.confidence,
        "overlap": result.overlap,
        "rmse": result.rmse if result.rmse < float("inf") else None,
        "weak_directions": result.weak_directions,
        "converged": result.converged,
        "dropped": result.dropped,
        **({"noise_bound": result.noise_bound} if result.noise_bound else {}),
        **({"certificate": result.certificate._asdict()} if result.certificate else {}),
    }
