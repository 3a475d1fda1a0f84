"""Settings for the tests and for the examples in docstrings."""

import os
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from spark_cluster import NO_JAVA, cluster, connect_server, has_java

import sparsefeed as sf

collect_ignore = ["tests/toy_kind.py"]  # imported again for its doctests, it would define its kinds twice

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _example_setting(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(sf=sf, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the groups
def pytest_collection_modifyitems(items):
    """Spark's tests and examples share one worker, and with it one cluster."""
    for item in items:
        if re.search(r"/spark/|/test_spark\w*\.py|\[(spark|scale-out)\.md\]", item.nodeid):
            item.add_marker(pytest.mark.xdist_group("spark"))
            item.fixturenames = ["spark", *item.fixturenames]  # a test's cases share the old list


@pytest.fixture(scope="session")
def spark(doctest_namespace, tmp_path_factory):
    if not has_java():
        (pytest.fail if os.environ.get("SPARSEFEED_NEEDS_SPARK") else pytest.skip)(NO_JAVA)
    settings = {
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
        "spark.sql.shuffle.partitions": "3",
        "spark.task.maxFailures": "2",
        # The executors all start with no compiled code, and with a home that cannot be written.
        "spark.executorEnv.NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("kernels")),
        "spark.executorEnv.HOME": os.devnull,
    }
    with cluster(settings=settings | connect_server()) as session:
        doctest_namespace.update(spark=session, sparsefeed=sf)
        yield session
