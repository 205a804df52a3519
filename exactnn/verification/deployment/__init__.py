"""Claims about a model as it is deployed: a changed copy, or an execution in floats."""
