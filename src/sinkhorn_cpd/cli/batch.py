"""`scpd batch`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import InputError
from .console import BAD_INPUT, EXIT_CODES, progress_bar, registering, say, show
from .models import model_for
from .reading import Columns, Features, parsed

_NAMED = 5  # pairs with an error that are named on the terminal


def command(
    pairs: Path,
    folder: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    aligned: bool = False,
    move_template: bool = False,
    model: str = "rigid",
    smoothness: float | None = None,
    method: str = "auto",
    init: Path | None = None,
    lock: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    allow_mirror: bool = False,
    seed: int = 0,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    features: Features = Features(),  # noqa: B008
    tables: Columns = Columns(),  # noqa: B008
) -> int:
    """Register many pairs, each on its own. Run the same command again to go on after a kill.

    Args:
        pairs: A CSV with the columns source, target and optionally init; or a template, if FOLDER follows.
        folder: Clouds to lay on the template.
        output: The folder for summary.csv and a transform file for each pair.
        aligned: Also write each source there, moved, in its own format.
        move_template: Lay the template on each cloud instead.
        model: rigid, similarity, affine, nonrigid or tps.
        smoothness: For a warp: above 1 it is stiffer than the data ask for, and below 1 more supple.
        method: auto searches for the pose; any other name runs that one method.
        init: A transform file to refine, for the pairs that name none.
        lock: Motions to hold at zero, such as tz,rx,ry.
        allow_mirror: A result may be a mirror image.
        seed: For the methods that draw at random.
        device: Where to compute, such as cuda.
        workers: Local processes; by default one for each core.
        scheduler: The address of a Dask scheduler to run on instead, such as tcp://127.0.0.1:8786.
    """
    from ..batch import pairs_in_folder, register_batch

    if folder is None and move_template:
        raise InputError("--move-template needs a template and a folder")
    listed = pairs if folder is None else pairs_in_folder(pairs, folder, move_template)
    with progress_bar() as progress, registering():
        results = register_batch(
            listed,
            output,
            aligned=aligned,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            model=model_for(model, smoothness),
            method=method,
            init=init,
            lock=[name for names in lock for name in names.lower().replace(",", " ").split()],
            features=features.choice,
            allow_mirror=allow_mirror,
            seed=seed,
            device=device,
            **{name: parsed(value) for name, value in vars(tables).items()},
        )
    errors = [(row, result) for row, result in enumerate(results, 1) if result.verdict == "error"]
    for row, result in errors[:_NAMED]:
        say(f"pair {row}: {result.reasons[0]}")
    counts: Counter[str] = Counter(result.verdict for result in results)
    resumed = sum(result.resumed for result in results)
    show(
        {"Pairs": f"{len(results):,}" + f", of which {resumed:,} were finished before" * bool(resumed)}
        | {name.capitalize(): f"{counts[name]:,}" for name in (*EXIT_CODES, "error") if counts[name]}
        | {"Summary": str(output / "summary.csv")}
    )
    if len(errors) == len(results):
        return BAD_INPUT
    return EXIT_CODES[
        "failed" if errors or counts["failed"] else "ambiguous" if counts["ambiguous"] else "good"
    ]
