"""A `Spec` that gives the ids and numbers of Keras' preprocessing layers."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from sparsefeed.errors import BadType
from sparsefeed.spec.kinds import Bucketized, Crossed, Hashed, Numeric, Vocabulary
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.spec import Spec

Layer: TypeAlias = Any  # Keras is imported only by those who have layers

_EMPTY_IS_A_TOKEN: dict[str, Any] = {"if_empty": "", "keep_padding": True}  # as it is to Keras, unless masked
_NO_TOKEN = "\0 no token \0"  # without any, `fit` would learn some


class _Use(NamedTuple):
    """What a `FeatureSpace` does with a layer."""

    dtype: str | None = None  # of its input
    sees_mask: bool = False  # a cross or a one-hot encoding takes the mask's id like any other


def spec_from_keras(layers: Layer | Mapping[str, Layer], **options: Any) -> Spec:
    """A `Spec` with the ids and numbers of an adapted `FeatureSpace`, or of a dict from columns to layers.

    It takes `StringLookup`, `IntegerLookup`, `Hashing`, `Discretization`, `Normalization` and `Rescaling`.
    `options`, such as `label`, go to `Spec`. What cannot be reproduced is a `ValueError` that names it.

    >>> import keras
    >>> spec = spec_from_keras({"city": keras.layers.StringLookup(vocabulary=["oslo"], mask_token="")})
    >>> spec.transform({"city": ["", "rome", "oslo"]}).to_ids().tolist()
    [[0], [1], [2]]
    """
    if _kind(layers) == "FeatureSpace":
        return Spec(_feature_space(layers), **options)
    if not isinstance(layers, Mapping) or not layers:
        raise BadType(f"layers must be a FeatureSpace, or a dict from columns to layers, got {layers!r}")
    return Spec({name: _feature(name, layer, _Use()) for name, layer in layers.items()}, **options)


def _kind(layer: Layer) -> str:
    """A subclass may give other ids, so it is no match."""
    return type(layer).__name__ if type(layer).__module__.startswith(("keras.", "tf_keras.")) else ""


def _feature_space(space: Layer) -> dict[str, Feature]:
    """In the order in which it joins them."""
    crossed = {name for cross in space.crosses for name in cross.feature_names}
    features = {}
    for name, given in sorted(space.features.items()):
        use = _Use(tf.as_dtype(given.dtype).name, name in crossed or given.output_mode == "one_hot")
        features[name] = _feature(name, given.preprocessor, use)
    for name, cross in sorted(space.crosses_by_name.items()):
        if name in features:
            raise ValueError(f"cannot reproduce the cross {name!r}: a feature has the same name")
        inputs = [_crossed_ids(one, features[one]) for one in cross.feature_names]
        features[name] = Crossed(inputs, cross.crossing_dim)
    return features


def _crossed_ids(name: str, feature: Feature) -> str | Feature:
    """A `Hashed` gives a cross its tokens. A vocabulary that knows none gives it the same ids."""
    if not isinstance(feature, Hashed):
        return name
    if feature.salt is not None:
        raise ValueError(f"cannot reproduce a cross of {name!r}: its Hashing has a salt")
    reading: dict[str, Any] = {key: getattr(feature, key) for key in ("dtype", *_EMPTY_IS_A_TOKEN)}
    return Vocabulary([_NO_TOKEN], num_oov_buckets=feature.num_buckets, oov="first", column=name, **reading)


def _feature(name: str, layer: Layer, use: _Use) -> Feature:
    try:
        if _kind(layer) not in _KINDS:
            raise ValueError("a spec has nothing like it")
        if getattr(layer, "invert", False):
            raise ValueError("it has invert=True; pass the layer that it inverts")
        if getattr(layer, "output_mode", "int") not in ("int", "one_hot", "multi_hot", "count"):
            raise ValueError(f"it has output_mode={layer.output_mode!r}, but a spec gives only the ids")
        return _KINDS[_kind(layer)](layer, use)
    except (BadType, ValueError) as error:
        raise ValueError(f"cannot reproduce the {type(layer).__name__} of {name!r}: {error}") from None


def _lookup(layer: Layer, use: _Use) -> Feature:
    is_text = _kind(layer) == "StringLookup"
    tokens = _tokens(layer)
    mask, buckets = layer.mask_token, layer.num_oov_indices
    if buckets > 1 and getattr(layer, "salt", None) is not None:
        raise ValueError("it has a salt, but a spec hashes unknown tokens without one")
    if buckets > 1 and not is_text and getattr(layer, "oov_method", None) != "farmhash":
        reason = "with num_oov_indices over 1 it spreads unknown integers by their remainder"
        raise ValueError(f'{reason}, but a spec hashes them, as oov_method="farmhash" does')
    has_place = mask is not None and layer.output_mode == "int"
    if layer.pad_to_max_tokens and layer.output_mode != "int" and layer.max_tokens > buckets + len(tokens):
        raise ValueError("it has pad_to_max_tokens=True, but a spec has no ids after the last token")
    reading = {"dtype": "text", **_EMPTY_IS_A_TOKEN} if is_text else {"dtype": "int64"}
    unknown: dict[str, Any] = {"num_oov_buckets": buckets, "oov": "first"} if buckets else {"oov": "error"}
    if mask is None:
        return Vocabulary(tokens, **unknown, **reading)
    can_be_missing = not is_text or mask == ""  # a listed text would become `""`, which is a token here
    if can_be_missing and not (has_place and use.sees_mask):
        return Vocabulary(tokens, reserved=int(has_place), **unknown, **_masked(mask))
    if not has_place or buckets > 1:
        raise ValueError(f'its mask_token={mask!r} needs output_mode="int" and num_oov_indices below 2 here')
    if buckets:  # the mask and the unknown token take the first places
        return Vocabulary([mask, layer.oov_token, *tokens], num_oov_buckets=0, default_value=1, **reading)
    return Vocabulary([mask, *tokens], **unknown, **reading)


def _tokens(layer: Layer) -> list[bytes | int]:
    """From the table, since `get_vocabulary` garbles what is not UTF-8."""
    if not layer.lookup_table.size():
        raise ValueError("it has no vocabulary; adapt it first")
    tokens, ids = layer.lookup_table.export()
    return tokens.numpy()[ids.numpy().argsort()].tolist()


def _masked(mask: str | int) -> dict[str, Any]:
    return {"dtype": "text"} if isinstance(mask, str | bytes) else {"dtype": "int64", "missing": [str(mask)]}


def _hashing(layer: Layer, use: _Use) -> Feature:
    if use.dtype is not None and "float" in use.dtype:
        raise ValueError("it cuts floats down to integers, which a spec refuses to do")
    mask = layer.mask_value if layer.num_bins > 1 else None
    if mask is None:
        reading = {"dtype": "int64"} if "int" in (use.dtype or "") else _EMPTY_IS_A_TOKEN
        return Hashed(layer.num_bins, salt=layer.salt, **reading)
    if use.sees_mask or layer.output_mode != "int":
        raise ValueError("its mask_value is crossed or one-hot encoded, but a spec gives a mask no entry")
    if mask and isinstance(mask, str | bytes):
        raise ValueError(f'its mask_value={mask!r} leaves "" a token, but a spec would mask both')
    return Hashed(layer.num_bins, salt=layer.salt, reserved=1, **_masked(mask))


def _discretization(layer: Layer, use: _Use) -> Feature:
    if layer.bin_boundaries is None or not len(layer.bin_boundaries):
        raise ValueError("it has no bin_boundaries; adapt it first")
    _check_float32(layer)
    boundaries: list[float] = []
    for boundary in np.array(layer.bin_boundaries, np.float32).tolist():
        # Adapting to ties repeats a boundary. The next float64 rises, and is the same float32.
        is_repeated = bool(boundaries) and np.float32(boundaries[-1]) == boundary
        boundaries.append(math.nextafter(boundaries[-1], math.inf) if is_repeated else boundary)
    return Bucketized(boundaries, "float32", fill_missing=math.inf)  # NaN goes to the last bucket


def _normalization(layer: Layer, use: _Use) -> Feature:
    _check_float32(layer)
    if layer.input_mean is None and not layer.built:
        raise ValueError("it has no mean; adapt it first")
    given = (layer.mean, layer.variance) if layer.built else (layer.input_mean, layer.input_variance)
    mean, variance = (np.array(one, np.float32) for one in given)
    shape = layer.get_build_config()["input_shape"] if layer.built else ()
    deviation = np.maximum(np.sqrt(variance), np.float32(tf.keras.backend.epsilon()))
    return _standardized(mean, deviation, tuple(shape[1:]))


def _rescaling(layer: Layer, use: _Use) -> Feature:
    _check_float32(layer)
    scale, offset = np.broadcast_arrays(np.array(layer.scale, float), layer.offset)
    if (scale <= 0).any():
        raise ValueError(f"its scale={layer.scale!r} must be above 0")
    return _standardized(-offset / scale, 1 / scale, ())


def _standardized(mean: np.ndarray, deviation: np.ndarray, row_shape: tuple[int | None, ...]) -> Feature:
    if len(row_shape) > 1 or mean.size != (mean.shape or (1,))[-1]:
        raise ValueError("a row has several axes, but may be at most a vector")
    length = max([mean.size, *filter(None, row_shape)])
    means, deviations = (np.broadcast_to(one.ravel(), length).tolist() for one in (mean, deviation))
    if length == 1:
        return Numeric(normalize="standard", mean=means[0], deviation=deviations[0])
    return Numeric(normalize="standard", length=length, mean=means, deviation=deviations)


def _check_float32(layer: Layer) -> None:
    if layer.compute_dtype not in ("float32", "int32", "int64"):  # integers are a type of the output
        raise ValueError(f"it has dtype={layer.compute_dtype!r}, but a spec's numbers are float32")


_KINDS: dict[str, Callable[[Layer, _Use], Feature]] = {
    "StringLookup": _lookup,
    "IntegerLookup": _lookup,
    "Hashing": _hashing,
    "Discretization": _discretization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "TFDIdentity": lambda layer, use: Numeric(),  # a FeatureSpace's plain float
    "Identity": lambda layer, use: Numeric(),
}
