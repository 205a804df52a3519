"""Exact regions, ranges, approximation errors and verdicts for neural networks.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that a small job
does not wait for Numba, SymPy or onnx. `exactnn.typing` has the names that signatures use for what
may be given. The examples in docstrings assume `import exactnn`.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
