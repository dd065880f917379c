"""Many independent pairs, on this machine or on a cluster."""

from .pairs import Pair, pairs_in_folder, read_pairs
from .results import PairResult
from .running import register_batch

__all__ = ["Pair", "PairResult", "pairs_in_folder", "read_pairs", "register_batch"]
