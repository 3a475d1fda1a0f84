"""What a graph reproduces. All else is refused, so a new kind, option or choice is until it is listed."""

import dataclasses
import itertools
from collections.abc import Callable

from sparsefeed.remedies import option
from sparsefeed.spec.engine.cell_reader import Delimiter
from sparsefeed.spec.kinds import (
    Bucketized,
    Column,
    Crossed,
    Hashed,
    Identity,
    KeyValue,
    Numeric,
    Sequence,
    Time,
    Vocabulary,
)
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.tensorflow.graph.reading import literals

Tests = dict[str, Callable[..., bool]]  # for each option, whether a value other than its default is taken


def _any(names: str) -> Tests:
    return dict.fromkeys(names.split(), lambda _: True)


def _one_of(*choices: str) -> Callable[[object], bool]:
    return choices.__contains__


def _cannot_overlap(delimiter: Delimiter) -> bool:
    pairs = itertools.permutations(set(literals(delimiter)), 2)
    return not any(a.endswith(b[:size]) for a, b in pairs for size in range(1, min(len(a), len(b))))


_COLUMN = _any("column missing")
_CUT = _any("max_length") | {"keep": _one_of("first", "last")}
_SPLIT: Tests = {"delimiter": _cannot_overlap}
_FIELD = _any("if_empty keep_padding")
_IDS = _COLUMN | _CUT | _SPLIT | _FIELD
_TOKEN_TYPE: Tests = {"dtype": _one_of("text", "int64")}

HANDLED: dict[type, Tests] = {
    Hashed: _IDS | _TOKEN_TYPE | _any("num_buckets strip salt reserved"),
    Vocabulary: _IDS
    | _TOKEN_TYPE
    | _any("tokens min_count max_size num_oov_buckets default_value strip shared_with reserved extended")
    | {"oov": _one_of("first", "last", "error")},
    Identity: _IDS | _any("num_buckets default_value"),
    KeyValue: _COLUMN
    | _CUT
    | _any("num_features pair_delimiter key_value_delimiter index_base")
    | {"dtype": _one_of("float64"), "keys": _one_of("hash")},
    Numeric: _COLUMN
    | _SPLIT
    | _any("length mean deviation minimum maximum")
    | {"fill_missing": lambda fill: isinstance(fill, float) or fill == "mean"}
    | {"transform": _one_of("log1p"), "normalize": _one_of("standard", "minmax")},
    Bucketized: _COLUMN
    | _any("boundaries length fill_missing num_bins")
    | {"dtype": _one_of("float32", "float64")},
    Time: _COLUMN
    | _any("unit format time_zone")
    | {"part": _one_of("minute", "hour", "weekday", "day", "month")},
    Sequence: _COLUMN | _CUT | _SPLIT | _any("of aligned_with"),
    Crossed: _CUT | _any("missing inputs num_buckets hash_key max_row_entries"),
    Column: _FIELD | _TOKEN_TYPE | _any("name keep_missing"),
}


def check_support(feature: Feature | Column) -> None:
    """Also for the kinds within. A subclass may give other ids, so it is no match."""
    if type(feature) not in HANDLED:
        raise ValueError(f"TensorFlow's ops have nothing like a {type(feature).__name__}")
    for field in dataclasses.fields(feature):
        value = getattr(feature, field.name)
        is_default = type(value) is type(field.default) and value == field.default
        if not is_default and not HANDLED[type(feature)].get(field.name, lambda _: False)(value):
            raise ValueError("TensorFlow's ops cannot reproduce " + option(field.name, value))
        for inner in value if isinstance(value, list | tuple) else [value]:
            if isinstance(inner, Feature | Column):
                check_support(inner)
