"""The affine steps of a pipeline, from their fitted numbers. Nothing is inferred from samples."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import SelectorMixin

from exactnn.errors import UnsupportedError
from exactnn.formats.models.scikit.symbols import through
from exactnn.network.activations import clip
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Floats, Matrix

_METHODS = {"transform", "inverse_transform", "predict", "predict_proba"}
_METHODS |= {"_transform", "_predict", "_forward_pass_fast"}
_PLS = ("PLSRegression", "PLSCanonical", "CCA", "PLSSVD")


def kind_of(step: Any) -> str:
    """The scikit-learn class whose code it runs, or nothing if it has code of its own."""
    for owner in (step, *type(step).__mro__):
        if isinstance(owner, type) and owner.__module__.startswith("sklearn."):
            return owner.__name__
        if not _METHODS.isdisjoint(getattr(owner, "__dict__", ())):
            break
    return ""


def transformed(x: Signal, step: Any, notes: list[str]) -> Signal:
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return x
    kind = kind_of(step)
    if kind and isinstance(step, SelectorMixin):
        return x[step.get_support(indices=True)]
    if kind in _SCALERS or kind in _LINEAR:
        return _scaled(x, step) if kind in _SCALERS else _LINEAR[kind](x, step, notes)
    match kind:
        case "Pipeline":
            for _, part in step.steps:
                x = transformed(x, part, notes)
            return x
        case "ColumnTransformer":
            columns = step._transformer_to_input_indices
            return _side_by_side([(n, x[columns[n]], part) for n, part, _ in step.transformers_], step, notes)
        case "FeatureUnion":
            return _side_by_side([(name, x, part) for name, part in step.transformer_list], step, notes)
        case "FrozenEstimator":
            return transformed(x, step.estimator, notes)
        case "FunctionTransformer":
            return _function(x, step.func, step.kw_args, step)
    return through(x, step.transform, _refusal(step))


def inverted(y: Signal, step: Any, notes: list[str]) -> Signal:
    """The step's `inverse_transform`, which does not clip."""
    match kind := kind_of(step):
        case "Pipeline":
            for _, part in reversed(step.steps):
                y = y if part in (None, "passthrough") else inverted(y, part, notes)
            return y
        case "FunctionTransformer":
            return _function(y, step.inverse_func, step.inv_kw_args, step)
        case "MinMaxScaler":
            return (y - step.min_) / step.scale_
        case "PCA" | "IncrementalPCA":
            return (y * _deviations(step, notes)).affine(step.components_.T, step.mean_)
        case _ if kind in _SCALERS:
            centre, scale = _SCALERS[kind](step)
            return y * scale + centre
    return through(y, step.inverse_transform, _refusal(step))


def _refusal(step: Any) -> UnsupportedError:
    return UnsupportedError(
        f"The step {type(step).__name__} is not known to be affine; load the MLP alone, "
        "and state the domain after that step."
    )


def _function(x: Signal, function: Callable[..., Any] | None, keywords: Any, step: Any) -> Signal:
    return through(x, lambda row: function(row, **keywords or {}), _refusal(step)) if function else x


def _side_by_side(parts: list[tuple[str, Signal, Any]], step: Any, notes: list[str]) -> Signal:
    weights = step.transformer_weights or {}
    return Signal.concatenate(
        [
            transformed(x, part, notes) * np.array(weights.get(name, 1))
            for name, x, part in parts
            if len(x) and part != "drop"
        ]
    )


def _scaled(x: Signal, step: Any) -> Signal:
    if kind_of(step) == "MinMaxScaler":
        y, ends = x * step.scale_ + step.min_, step.feature_range
    else:
        centre, scale = _SCALERS[kind_of(step)](step)
        y, ends = (x - centre) / scale, (-1, 1)
    return y.apply(clip(*ends)) if getattr(step, "clip", False) else y


def _deviations(step: Any, notes: list[str]) -> Floats:
    if not step.whiten:
        return np.ones(1)
    notes.append("In the whitening PCA, sqrt(variance) is rounded to the float that scikit-learn computes.")
    return np.sqrt(step.explained_variance_)


def _principal(x: Signal, step: Any, notes: list[str]) -> Signal:
    deviations = _deviations(step, notes)
    return (x - step.mean_).affine(step.components_) / deviations.clip(np.finfo(deviations.dtype).eps)


def _projected(x: Signal, step: Any, notes: list[str]) -> Signal:
    return x.affine(step.components_.toarray() if sparse.issparse(step.components_) else step.components_)


def _factors(x: Signal, step: Any, notes: list[str]) -> Signal:
    notes.append("In the factor analysis, the projection is rounded to floats.")
    weighted = step.components_ / step.noise_variance_
    projection = np.linalg.solve(np.eye(len(weighted)) + weighted @ step.components_.T, weighted)
    return (x - step.mean_).affine(projection)


def _discriminants(x: Signal, step: Any, notes: list[str]) -> Signal:
    return (x - step.xbar_ if step.solver == "svd" else x).affine(step.scalings_.T[: step._max_components])


def _scores(x: Signal, step: Any, notes: list[str]) -> Signal:
    directions = step.x_weights_ if kind_of(step) == "PLSSVD" else step.x_rotations_
    return ((x - step._x_mean) / step._x_std).affine(directions.T)


def _pooled(x: Signal, step: Any, notes: list[str]) -> Signal:
    if step.pooling_func is not np.mean:
        raise _refusal(step)
    sizes = np.bincount(step.labels_)
    shares = [Fraction(1, int(size)) for size in sizes[step.labels_]]
    return x.affine(Matrix.sparse((len(sizes), len(x)), step.labels_, range(len(x)), shares))


def _imputed(x: Signal, step: Any, notes: list[str]) -> Signal:
    """No real number is missing. Columns that were empty in fitting are dropped."""
    if not (isinstance(step.missing_values, float) and np.isnan(step.missing_values)):
        raise _refusal(step)
    names = [f"x{index}" for index in range(len(x))]
    names = list(getattr(step, "feature_names_in_", names))
    kept = [names.index(name) if name in names else len(x) for name in step.get_feature_names_out()]
    return Signal.concatenate([x, Signal.constant([0])])[kept]


def _monomials(x: Signal, step: Any, notes: list[str]) -> Signal:
    degrees = step.powers_.sum(1)
    if degrees.max() > 1:
        raise _refusal(step)
    return x.affine(step.powers_, 1 - degrees)


_SCALERS: dict[str, Callable[[Any], tuple[Any, Any]]] = {  # the centre and the scale
    "StandardScaler": lambda s: (s.mean_ if s.with_mean else 0, s.scale_ if s.with_std else 1),
    "RobustScaler": lambda s: (s.center_ if s.with_centering else 0, s.scale_ if s.with_scaling else 1),
    "MaxAbsScaler": lambda s: (0, s.scale_),
}
_LINEAR: dict[str, Callable[[Signal, Any, list[str]], Signal]] = {
    "MinMaxScaler": lambda x, step, notes: _scaled(x, step),
    **dict.fromkeys(["PCA", "IncrementalPCA"], _principal),
    **dict.fromkeys(["TruncatedSVD", "NeighborhoodComponentsAnalysis"], _projected),
    **dict.fromkeys(["GaussianRandomProjection", "SparseRandomProjection"], _projected),
    **dict.fromkeys(["SimpleImputer", "KNNImputer", "IterativeImputer"], _imputed),
    **dict.fromkeys(_PLS, _scores),
    "FastICA": lambda x, step, notes: _projected(x - step.mean_ if step.whiten else x, step, notes),
    "FactorAnalysis": _factors,
    "LinearDiscriminantAnalysis": _discriminants,
    "FeatureAgglomeration": _pooled,
    "PolynomialFeatures": _monomials,
}
