"""The methods that a benchmark can time, by name."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ..api import register
from ..cloud import Array
from ..errors import InputError, RegistrationWarning
from ..paper import sinkhorn_cpd
from ..recipes import methods
from ..transforms import Linear

# Takes source and target; returns a matrix, or a `Result`, whose verdict is then recorded too.
Contender = Callable[[Array, Array], Any]


def registered(source: Array, target: Array, **options: Any) -> Any:
    """Call `register` without its warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RegistrationWarning)
        return register(source, target, **options)


def _paper(source: Array, target: Array, tau_y: float) -> Array:
    return Linear.from_parts(*sinkhorn_cpd(source, target, tau_y=tau_y)[:2]).matrix


# The names beside those of `methods()`.
PRESETS: dict[str, Contender] = {
    "paper": partial(_paper, tau_y=1.0),
    "paper-0.1": partial(_paper, tau_y=0.1),
}


def contenders_for(names: Iterable[str]) -> dict[str, Contender]:
    """Return the contender for each name; a name may be several, joined by commas."""
    known: dict[str, Contender] = {name: partial(registered, method=name) for name in methods()} | PRESETS
    chosen = [name.strip() for joined in names for name in joined.split(",")]
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(f"unknown method {unknown[0]!r}: choose from {', '.join(known)}")
    return {name: known[name] for name in chosen}
