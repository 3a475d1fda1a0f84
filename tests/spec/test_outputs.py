"""A batch goes by what each kind says that it gives."""

import numpy as np
import pytest
from toy_kind import Centered

import sparsefeed as sf

SPEC = sf.Spec({"id": sf.Identity(9), "n": Centered(mean=10), "m": sf.Numeric(column="n")}, label="id")
TABLE = {"id": [1, 2, 3], "n": [7, 12, 305]}


def test_several_numbers():
    batch = SPEC.transform(TABLE)
    assert batch.dense().tolist() == [[-3, 9, 7], [2, 4, 12], [295, 295**2, 305]]
    assert batch.to_scipy().toarray()[:, 9:].tolist() == batch.dense().tolist()
    assert SPEC.feature_names()[9:] == ["n#0", "n#1", "m"]
    assert batch[[1]].to_arrow()["n"].to_pylist() == batch[1:2].to_padded()["n"].tolist() == [[2, 4]]
    assert SPEC.report({"id": [1, 2], "n": [1, None]})["n"].missing == 0.5


def test_blocks_join_for_every_output(monkeypatch):
    monkeypatch.setattr("sparsefeed.spec.engine.by_column.BLOCK_BYTES", 10_000)
    spec = sf.Spec({"n": sf.Sequence(sf.Identity(9000), 2), "c": Centered(mean=1, column="n")})
    table = {"n": np.arange(9000)}
    rows = spec.transform(table).to_arrow()
    assert rows == sf.Batch.concatenate(spec.scan(table, 100)).to_arrow()
    assert rows[8765:8766].to_pylist() == [{"n": [8765], "c": [8764, 8764**2]}]


def test_a_fault_in_a_kinds_code_is_not_bad_data(monkeypatch):
    monkeypatch.setattr("sparsefeed.spec.engine.cell_reader.Reader.numbers", lambda *_: None + 1)
    with pytest.raises(TypeError, match="unsupported operand"):
        sf.Spec({"n": sf.Numeric()}).transform(TABLE, on_error="skip")
