import pytest
from hypothesis import HealthCheck, settings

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

    with spark_session("local[2]") as session:
        session.conf.set("spark.sql.shuffle.partitions", "4")
        yield session
