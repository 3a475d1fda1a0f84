"""scikit-learn: its svmlight functions, only faster, and a `Spec` as a step of a pipeline."""

from sparsefeed.errors import require

require("sklearn", "sklearn")

from sparsefeed.sklearn.svmlight_dumper import dump_svmlight_file  # noqa: E402
from sparsefeed.sklearn.svmlight_loader import load_svmlight_file, load_svmlight_files  # noqa: E402
from sparsefeed.sklearn.transformer import SpecTransformer  # noqa: E402

__all__ = ["SpecTransformer", "dump_svmlight_file", "load_svmlight_file", "load_svmlight_files"]
