"""Follow a sequence: each scan starts from the last pose, moved on as before."""

import numpy as np

from ..cloud import Array
from .graph import inverted
from .linking import Finding
from .network import Network

_SLIPPED = 0.8  # an overlap that falls to this share of the last one suggests a wrong local fit


def track(network: Network) -> None:
    """Link each scan to the last one that was linked, or else to the one before it."""
    anchor, step, overlap = 0, None, 0.0
    for scan in range(1, len(network)):
        for earlier in dict.fromkeys((anchor, scan - 1)):
            steps = network.numbers[scan] - network.numbers[earlier]
            guess = None if step is None else np.linalg.matrix_power(step, steps)
            finding, motion = _linked(network, scan, earlier, guess, overlap)
            if finding.verdict != "failed":
                anchor, step, overlap = scan, motion if steps == 1 else step, finding.overlap
                break
        network.report("tracking", (scan + 1) / len(network))


def _linked(
    network: Network, scan: int, earlier: int, guess: Array | None, overlap: float
) -> tuple[Finding, Array]:
    """Return the pair's finding, and its motion from the scan's own axes to the earlier one's."""
    pair = network.pair(scan, earlier)
    turned = (lambda matrix: matrix) if pair[0] == scan else inverted
    own, other = network.centring[[scan, earlier]]
    if guess is not None:
        [finding] = network.attempt([pair], None, [turned(other @ guess @ inverted(own))])
    if guess is None or finding.verdict == "failed" or finding.overlap < _SLIPPED * overlap:
        network.attempt([pair], None)
    network.tracked.add(pair)
    finding = network.findings[pair]
    return finding, inverted(other) @ turned(finding.matrix) @ own
