"""The same specs and readers on Spark. The kernels run on the executors, through `mapInArrow`."""

from sparsefeed.errors import require

require("pyspark", "spark")

from sparsefeed.spark.fitting import fit  # noqa: E402
from sparsefeed.spark.libsvm import read_libsvm  # noqa: E402
from sparsefeed.spark.skipping import skipped  # noqa: E402
from sparsefeed.spark.transforming import transform  # noqa: E402

__all__ = ["fit", "read_libsvm", "skipped", "transform"]
