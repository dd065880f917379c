"""What `register_many` returns."""

from ..cloud import Cloud
from ..io import PathLike
from .joining import merged_cloud
from .placement import Placement
from .poses import save_poses


class ManyResult(Placement):
    """A pose for each scan that fits, and how far to trust them. See `Placement` for the fields."""

    def merged(self, spacing: float | None = None) -> Cloud:
        """Return the placed scans as one cloud, with their attributes and each point's `scan` number.

        With a `spacing`, only the first point in each cell of that width is kept.
        """
        return merged_cloud(self.scans, self.poses, spacing, self.names)

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Write the poses as "scpd" (JSON), "meshlab", "kitti" or "tum".

        By default .aln, .kitti and .tum name their formats, and any other ending ours.
        """
        save_poses(path, self, format)

    def report(self, path: PathLike) -> None:
        """Write one offline HTML page with the placed scans and the graph of their links."""
        from .page import write_report

        write_report(path, self)
