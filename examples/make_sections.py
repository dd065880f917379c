"""Write two made-up tissue sections, in micrometres: round, on their own spot grids, and turned anyhow.

Each row of first.csv and second.csv has a barcode, x and y, the tissue's layer and five principal components.
"""

from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
centres, kinds = rng.uniform(-2200, 2200, (40, 2)), rng.integers(5, size=40)
profiles = rng.normal(size=(5, 5))
grid = np.mgrid[-30:30, -30:30].reshape(2, -1).T @ [[100, 0], [50, 86.6]]

for name, angle in ("first", 2.0), ("second", 0.0):
    spots = grid[np.linalg.norm(grid, axis=1) < 2000]
    tissue = spots @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] + rng.normal(0, 80, 2)
    layers = kinds[np.linalg.norm(tissue[:, None] - centres, axis=2).argmin(axis=1)]
    components = profiles[layers] + rng.normal(0, 0.7, (len(spots), 5))
    lines = ["barcode,x,y,layer,PC1,PC2,PC3,PC4,PC5"]
    for (x, y), layer, values in zip(spots + 3000, layers, components, strict=True):
        barcode = "".join(rng.choice(list("ACGT"), 12))
        lines.append(
            ",".join([barcode, f"{x:.1f}", f"{y:.1f}", f"L{layer + 1}", *(f"{v:.3f}" for v in values)])
        )
    Path(f"{name}.csv").write_text("\n".join(lines) + "\n")
