"""`scpd bench`: one sub-command for each protocol, each the function `command` of a module here."""

from cyclopts import App

PROTOCOLS = {
    "bunny": "The paper's sweeps of noise, outliers, overlap and rotation.",
    "modelnet": "The paper's ModelNet40 protocol, on a folder of shapes or the authors' data.npz.",
    "scans": "Real scans: any folder with a pairs.json.",
    "warps": "Deformed shapes whose true warp is known.",
}

command = App(name="bench", help="Measure accuracy and speed on pairs with a known answer.")
for name, summary in PROTOCOLS.items():
    command.command(f"{__name__}.{name}:command", name=name, help=summary)
