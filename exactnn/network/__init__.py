"""The network as a DAG of layers: its operations, evaluation, size and algebra."""
