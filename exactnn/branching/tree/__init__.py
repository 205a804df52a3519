"""The tree of subproblems: what is done at a node, and in which order."""
