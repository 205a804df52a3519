"""A network along a segment, a whole layer at a time. docs/internals/lines.md derives the bounds."""
