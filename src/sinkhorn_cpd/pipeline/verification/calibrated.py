"""The small models that turn evidence into log odds. `benchmarks/calibrate.py` fits their table."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...cloud import Array

TABLE = Path(__file__).with_name("calibration.json")
CLIP = 3.5  # in standard deviations: evidence beyond what the fit has seen counts no more


class Network(NamedTuple):
    """One hidden layer beside a linear term, monotonic in each input whose direction is known."""

    mean: Array
    deviation: Array
    hidden: Array
    bias: Array
    output: Array
    linear: Array
    offset: Array

    def __call__(self, evidence: Array) -> Array:
        """Return the log odds (P,) for rows of evidence (P, F)."""
        scaled = ((evidence - self.mean) / self.deviation).clip(-CLIP, CLIP)
        return np.tanh(scaled @ self.hidden + self.bias) @ self.output + scaled @ self.linear + self.offset


class Calibration(NamedTuple):
    """The models for `coarse` and `fine` evidence, the weights of a `duel`, and those of the `background`.

    The fine model is fitted to all finalists under noise. `winner` is the slope and the offset that correct
    it for the one that a search ends on.
    """

    coarse: Network
    fine: Network
    duel: Array
    background: Array
    winner: Array


@cache
def calibration() -> Calibration:
    table = json.loads(TABLE.read_text(encoding="utf-8"))
    coarse, fine = (
        Network(*(np.array(table[name][part]) for part in Network._fields)) for name in ("coarse", "fine")
    )
    return Calibration(coarse, fine, *(np.array(table[name]) for name in Calibration._fields[2:]))
