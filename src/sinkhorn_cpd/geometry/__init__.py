"""Clouds at many resolutions, and their local shape."""
