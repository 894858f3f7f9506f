import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

# The tests' queries are short, so the JVM's best compiler would only take cores from them, as would BLAS.
_QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
_QUICK_JVM += " -XX:+IgnoreUnrecognizedVMOptions -XX:+UseTransparentHugePages"  # Linux alone has these
os.environ.update(SPARK_SUBMIT_OPTS=_QUICK_JVM, SPARK_DAEMON_JAVA_OPTS=_QUICK_JVM, OPENBLAS_NUM_THREADS="1")
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", ORT_DISABLE_TELEMETRY="1")

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark():
    """A process holds only one session, so Connect and cluster tests run in processes of their own."""
    pytest.importorskip("pyspark")
    from lrspark.engines.spark.session import spark_session

    # Workers must run the code that is shipped to them, and not the checkout in their working folder.
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("PYTHONSAFEPATH", "1")
        session = stack.enter_context(spark_session("local[2]"))
        patch.undo()  # the JVM has it now, and other tests' commands must not
        session.conf.set("spark.sql.shuffle.partitions", "4")
        yield session
