"""Plotly figures of clouds and deviations. `report` puts them on pages."""
