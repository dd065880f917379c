"""`scpd bench warps`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .shared import DEFAULTS, Run, recorded, show_table


def command(
    *data: Path,
    model: str = "nonrigid",
    case: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    trials: int = 20,
    run: Run = DEFAULTS,
) -> None:
    """Warp shapes whose true deformation is known, after shuffling the target.

    Args:
        data: Folders with files NAME_source and NAME_target whose rows match, or with NAME.npz, which holds
            stacks of source, target and truth. By default the shapes are made up.
        model: affine, nonrigid or tps.
        case: Only the pairs whose names hold one of these words.
        trials: The most pairs of one name.
    """
    from ...bench.contenders import registered
    from ...bench.warps import run_warps, warp_cases, warp_table
    from ...recipes import method_for

    names = [name.strip() for joined in run.method for name in joined.split(",")]
    for name in set(names) - {"auto"}:
        method_for(name, model, 3)
    cases = warp_cases(data, case, trials, run.seed)
    contenders = {name: partial(registered, model=model, method=name, device=run.device) for name in names}
    setup = repr((run.seed, run.device, model))
    rows = recorded("warps", run, lambda path, **where: run_warps(cases, contenders, path, setup, **where))
    show_table("Distance from the true position; % is of the true points' radius", warp_table(rows))
