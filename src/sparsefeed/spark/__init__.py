"""The same specs and readers on Spark. The kernels run on the executors, through `mapInArrow`."""

from sparsefeed.errors import require

_VERSION = require("pyspark", "spark").__version__
if [int(number) for number in _VERSION.split(".")[:2]] < [3, 5]:
    raise ImportError(f"sparsefeed.spark needs Spark 3.5 or later, and this is PySpark {_VERSION}")

from sparsefeed.spark.fit_frame import extend, fit  # noqa: E402
from sparsefeed.spark.libsvm_frame import read_libsvm  # noqa: E402
from sparsefeed.spark.skip_counts import skipped  # noqa: E402
from sparsefeed.spark.transform_frame import transform  # noqa: E402

__all__ = ["extend", "fit", "read_libsvm", "skipped", "transform"]
