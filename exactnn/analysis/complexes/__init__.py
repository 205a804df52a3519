"""Cells that know their common vertices: their polygons, volumes and boundaries."""
