"""The methods that a benchmark can time, by name."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ..api import register
from ..cloud import Array
from ..errors import InputError, RegistrationWarning
from ..paper import sinkhorn_cpd
from ..recipes import METHODS, methods
from ..transforms import Linear
from .baselines import BASELINES

# Takes source and target; returns a matrix, or a `Result`, whose verdict is then recorded too.
Contender = Callable[[Array, Array], Any]


def registered(source: Array, target: Array, **options: Any) -> Any:
    """Call `register` without its warning."""
    # Only for calls from this module. `catch_warnings` would mix up calls that take turns on a card.
    warnings.filterwarnings("ignore", category=RegistrationWarning, module=__name__)
    return register(source, target, **options)


def _paper(source: Array, target: Array, tau_y: float, device: Any = None) -> Array:
    return Linear.from_parts(*sinkhorn_cpd(source, target, tau_y=tau_y, device=device)[:2]).matrix


# The names beside those of `methods()`.
PRESETS: dict[str, Callable[..., Any]] = {
    "paper": partial(_paper, tau_y=1.0),
    "paper-0.1": partial(_paper, tau_y=0.1),
    **{f"paper-{options['method'].name}": partial(registered, **options) for options in BASELINES},
}


def contenders_for(names: Iterable[str], device: Any = None) -> dict[str, Contender]:
    """Return the contender for each name; a name may be several, joined by commas.

    "all" is the paper's comparison beside "auto". "every" is each rigid 3-D method, on its defaults.
    """
    known: dict[str, Any] = {name: partial(registered, method=name) for name in methods()} | PRESETS
    spatial = [
        name
        for name, method in METHODS.items()
        if 3 in (method.dimensions or (3,)) and "rigid" in method.models
    ]
    groups = {"all": ["auto", *PRESETS], "every": ["auto", *spatial]}
    chosen = [
        one
        for joined in names
        for name in joined.split(",")
        for one in groups.get(name.strip(), [name.strip()])
    ]
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(f"unknown method {unknown[0]!r}: choose from {', '.join([*groups, *known])}")
    return {name: partial(known[name], device=device) for name in chosen}
