"""`scpd demo`."""

import time

from .console import EXIT_CODES, progress_bar, registering, say, show


def command(
    *,
    points: int = 3000,
    noise: float = 0.01,
    outliers: float = 0.2,
    overlap: float = 0.8,
    angle: float = 40.0,
    method: str = "auto",
    seed: int = 0,
) -> int:
    """Make a noisy, cluttered, partial pair, align it, and print the error against the truth.

    Args:
        points: The size of the source, a made-up shape in the unit ball.
        noise: The standard deviation of the target's noise.
        outliers: The share of the target that is clutter.
        overlap: The share of the source that the target shows.
        angle: The turn between them, in degrees.
        method: One of register's methods.
        seed: Another seed gives another shape and pose.
    """
    from .. import metrics
    from ..bench.bunny import bunny_trial
    from ..bench.cases import generator
    from ..bench.contenders import registered
    from ..bench.shapes import made_up_shape
    from ..errors import InputError

    if points < 10:
        raise InputError(f"points must be at least 10, not {points}")
    source = made_up_shape(points, shape=seed)
    trial = bunny_trial(source, generator(seed, "demo"), noise, outliers, overlap, angle)
    say(f"Aligning {points:,} points with a view of {overlap:.0%} of them, turned by {angle:g}°,")
    say(f"with noise of {noise:g} and {outliers:.0%} clutter.")
    with progress_bar() as progress, registering():
        registered(source, trial.target, method=method, progress=progress)  # loads the kernels
    started = time.perf_counter()
    result = registered(source, trial.target, method=method)
    seconds = time.perf_counter() - started
    show(
        {
            "verdict": "\n".join((result.verdict, *result.reasons)),
            "rotation error": f"{metrics.rotation_error(result, trial.truth):.3f}°",
            "translation error": f"{metrics.translation_error(result, trial.truth):.4f} (the radius is 1)",
            "RMSE from truth": f"{metrics.rmse(source, result, trial.truth):.4f}",
            "time": f"{1000 * seconds:.0f} ms, once the kernels are loaded",
        }
    )
    return EXIT_CODES[result.verdict]
