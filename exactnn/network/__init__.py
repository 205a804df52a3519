"""The network as a DAG of layers: its operations, evaluation, size and algebra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["activations"])
