"""Bounds on a network less its copy, or less its execution in floats. See docs/internals/format/difference.md."""
