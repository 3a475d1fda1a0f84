"""A Spark cluster of real executor processes on loopback, for the tests and the benchmarks."""

import contextlib
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from unittest import mock

import sparsefeed

NO_JAVA = "Spark needs Java 17 or later, and there is no `java` on PATH or in JAVA_HOME"


def has_java():
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=home and os.path.join(home, "bin")) is not None


@contextlib.contextmanager
def cluster(executors=2, settings=()):
    """A session with executors of one core each. All its processes and files are gone afterwards."""
    import pyspark
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory(prefix="spark-") as home:
        for name in "bin", "jars", "python":  # Spark's workers write their logs beside these
            Path(home, name).symlink_to(Path(pyspark.__file__).with_name(name))
        environment = {
            "SPARK_HOME": home,
            "SPARK_LOCAL_DIRS": home,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "PYSPARK_PYTHON": sys.executable,
        }
        options = {
            "spark.master": f"local-cluster[{executors},1,1024]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.sql.warehouse.dir": f"{home}/warehouse",
            "spark.executorEnv.PYTHONPATH": str(Path(sparsefeed.__file__).parent.parent),
        }
        with mock.patch.dict(os.environ, environment):
            spark = SparkSession.builder.config(map=options | dict(settings)).getOrCreate()
        try:
            yield spark
        finally:
            gateway = pyspark.SparkContext._gateway
            spark.stop()
            gateway.shutdown()
            gateway.proc.stdin.close()  # which ends the driver's JVM
            gateway.proc.wait()
            pyspark.SparkContext._gateway = pyspark.SparkContext._jvm = None


def connect_server():
    """The settings with which a cluster also serves Spark Connect, at a free port of loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }


@contextlib.contextmanager
def connected(spark):
    """A Connect session with the cluster of `spark`. Meanwhile, PySpark's functions work only with this."""
    from pyspark.sql.connect.session import SparkSession

    port = spark.conf.get("spark.connect.grpc.binding.port")
    with mock.patch.dict(os.environ, SPARK_CONNECT_MODE_ENABLED="1"):
        session = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").create()
        try:
            yield session
        finally:
            session.stop()
