"""A job in cluster mode, from the bundle, in an image that has no lrspark."""

from contextlib import ExitStack

import pytest

from cluster import environments
from cluster.kubernetes import ACCOUNT, Kubernetes
from deployment import SPARK_HOME, TRAIN, assert_same_model, free_port, lrspark, site_settings, succeeded

pytestmark = [pytest.mark.spark, pytest.mark.cluster]


def test_a_cluster_mode_job_keeps_the_sites_settings(small, tmp_path):
    succeeded(lrspark("bundle", "image"), tmp_path)
    with ExitStack() as stack:
        cluster = Kubernetes(tmp_path, stack)
        site = {
            "kubernetes.authenticate.driver.serviceAccountName": ACCOUNT,
            "kubernetes.driver.master": cluster.url,
            "executor.instances": 1,  # Spark's default is 2
            "pyspark.python": environments.image(),
            "driver.port": free_port(),
            "driver.blockManager.port": free_port(),
            "ui.enabled": "false",
        }
        submit = [
            *(
                SPARK_HOME / "bin/spark-submit",
                "--master",
                f"k8s://{cluster.url}",
                "--deploy-mode",
                "cluster",
            ),
            *("--conf", "spark.kubernetes.container.image=unused"),
            *("--py-files", f"local://{tmp_path}/image/lrspark.zip", f"local://{tmp_path}/image/train.py"),
            *("logistic", small.data, *TRAIN, "--where", "id >= 0", "--model", tmp_path / "model.json"),
        ]
        pods = cluster.run(submit, SPARK_CONF_DIR=site_settings(tmp_path, site))
    assert pods, (tmp_path / "submit.log").read_text()
    assert pods[0]["status"]["phase"] == "Succeeded", cluster.log_of(pods[0]).read_text()[-3000:]
    assert [pod["metadata"]["labels"]["spark-role"] for pod in pods] == ["driver", "executor"]
    assert_same_model(succeeded(lrspark("show", "model.json", "--json"), tmp_path), small.printed)
