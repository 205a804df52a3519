"""One bound on the difference of a network and a changed copy. docs/internals/difference.md derives it."""
