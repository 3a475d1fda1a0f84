"""Reading LIBSVM text."""

import warnings

import numpy as np
import xgboost
from sklearn.datasets import load_svmlight_file

import sparsefeed as sf
from benchmarks import inputs
from benchmarks.harness import compare

warnings.filterwarnings("ignore", ".*[Tt]ext file input.*")  # XGBoost has deprecated its loader


def same_matrix(ours, theirs):
    theirs = theirs.get_data() if isinstance(theirs, xgboost.DMatrix) else theirs
    assert np.array_equal(ours.indptr, theirs.indptr) and np.array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-5, atol=1e-12)  # XGBoost's floats are inexact


def shape_rows(name, target, **options):
    path, lines = inputs.libsvm_file(name, **options), inputs.libsvm_lines(name, **options)

    def read():
        return sf.read_libsvm(path).features.to_scipy()

    def decode():
        return sf.decode_libsvm(lines, inputs.WIDTH)[0].to_scipy()

    peers = {"XGBoost": lambda: xgboost.DMatrix(f"{path}?format=libsvm")}
    yield compare(f"`read_libsvm`, {name}", read, peers, check=same_matrix, target=target)
    if name == "short floats":
        peers = {"scikit-learn": lambda: load_svmlight_file(path, dtype=np.float32, zero_based=True)[0]}
        yield compare(f"`read_libsvm`, {name}", read, peers, check=same_matrix)
        yield compare(
            f"`decode_libsvm`, {name}", decode, {"`read_libsvm`": read}, check=same_matrix, target=0.8
        )


def rows():
    for values in "short floats", "8-digit floats", "all ones", "17-digit floats":
        yield from shape_rows(values, 7, values=values)
    yield from shape_rows("exponents", 2, values="exponents")
    yield from shape_rows("rows of 1 to 4 entries", 2, longest=4)
