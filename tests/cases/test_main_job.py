"""The main job from end to end, against independent answers."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import log_loss, roc_auc_score

from support import ROOT, shared
from synthetic import classified


def test_maximum_likelihood_on_uneven_partitions_matches_statsmodels(engine):
    table = classified(300_000, numbers=8)
    columns = {name: table[name].to_numpy() for name in table}
    model = engine.logistic(engine.files(columns, cuts=[1, 1, 40, 250_000, 299_000]), l2=0)
    terms = sm.add_constant(table.drop(columns="y"))
    peer = sm.Logit(table.y, terms).fit(disp=0, tol=1e-12)
    assert model.details["converged"]
    np.testing.assert_allclose(engine.chances(model, columns), peer.predict(terms), atol=1e-7)
    np.testing.assert_allclose(
        [test["se"] for test in model.details["inference"].values()], peer.bse, rtol=1e-5
    )


@pytest.mark.spark
@pytest.mark.cluster
def test_the_bank_table_goes_through_spark_submit(tmp_path):
    from deployment import SPARK_HOME, environment

    def submit(job, *arguments):
        settings = ["--properties-file", ROOT / "conf/local.properties"]
        command = [SPARK_HOME / "bin/spark-submit", *settings, ROOT / f"jobs/{job}.py", *arguments, "--json"]
        own = environment(PYSPARK_PYTHON=sys.executable)
        done = subprocess.run(command, cwd=tmp_path, env=own, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    bank = shared("data/bank/bank-additional-full.csv")
    header, *rows = bank.read_text().splitlines()
    (tmp_path / "train.csv").write_text(
        "\n".join([header, *(row for i, row in enumerate(rows) if i % 5 != 4)])
    )
    trained = submit(
        "train", "logistic", "train.csv", "--target", "y", "--exclude", "duration", "--model", "m.json"
    )
    assert (trained["rows"], trained["positive"], trained["converged"]) == (32_951, "yes", True)
    assert submit("score", "m.json", bank, "--output", "scored")["rows"] == len(rows)
    test = pd.read_parquet(tmp_path / "scored")[4::5]
    assert log_loss(test.y, test.probability) <= 0.2854 * 1.003
    assert roc_auc_score(test.y, test.probability) > 0.7734 + 1e-3  # beyond the best straight lines
