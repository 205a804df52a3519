"""Convolution, attention, other neurons, coding and tangent kernels. See docs/reference/architectures.md."""

from exactnn.architectures.attention import (
    Head,
    attention_from_convolution,
    multi_head_attention,
    self_attention,
    transformer,
)
from exactnn.architectures.cnn_compilers import cnn_from_shallow, multichannel_cnn_from_shallow
from exactnn.architectures.coding import decode, encode, hat_sum, m_term_sum, quantisation_error, quantised
from exactnn.architectures.convolutions import cnn, convolution, toeplitz
from exactnn.architectures.kernels import KernelInterpolant, limit_kernel, limit_kernel_series
from exactnn.architectures.neurons import (
    deeponet,
    quadratic,
    rational_relu,
    signrelu,
    signrelu_product,
    signrelu_quotient,
    signrelu_relu,
    signrelu_square,
)
from exactnn.architectures.rewriting import as_piecewise_linear
from exactnn.architectures.spikes import spiking, spiking_from_relu
from exactnn.architectures.tangent import (
    Inertia,
    empirical_kernel,
    inertia,
    linearisation_bound,
    linearised,
    wide_network,
)

__all__ = [
    "Head",
    "Inertia",
    "KernelInterpolant",
    "as_piecewise_linear",
    "attention_from_convolution",
    "cnn",
    "cnn_from_shallow",
    "convolution",
    "decode",
    "deeponet",
    "empirical_kernel",
    "encode",
    "hat_sum",
    "inertia",
    "limit_kernel",
    "limit_kernel_series",
    "linearisation_bound",
    "linearised",
    "m_term_sum",
    "multi_head_attention",
    "multichannel_cnn_from_shallow",
    "quadratic",
    "quantisation_error",
    "quantised",
    "rational_relu",
    "self_attention",
    "signrelu",
    "signrelu_product",
    "signrelu_quotient",
    "signrelu_relu",
    "signrelu_square",
    "spiking",
    "spiking_from_relu",
    "toeplitz",
    "transformer",
    "wide_network",
]
