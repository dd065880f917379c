"""Many scans in one frame."""
