"""Pictures. What they count and mark is exact; only the drawing is in floating point."""
