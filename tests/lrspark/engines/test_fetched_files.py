"""Text files that Spark fetches are told of, and listed, as those that Arrow reads."""

from dataclasses import replace

import pytest

import lrspark
from engine_support import values
from lrspark.engines.spark.readers import open_source
from lrspark.sources.options import ReadOptions

pytestmark = pytest.mark.spark


def test_lines_skipped_in_files_with_no_rows_are_counted(spark, tmp_path):
    for name, rows in (("a", ""), ("b", "1,2\n2,4\n3,7\n"), ("c", ""), ("d", "4,8\n")):
        (tmp_path / f"{name}.csv").write_text(f"Sales by day\n\nx,y\n{rows}")
    [notice] = lrspark.train_simple(tmp_path, "y", spark=spark, reader="spark").details["notices"]
    assert notice.startswith("Skipped 4 title lines")


def test_a_survey_of_quotes_reads_the_files_that_were_first_listed(spark, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    options = ReadOptions()
    open_source(spark, [str(tmp_path)], options, "spark")
    (tmp_path / "b.csv").write_text("x,y\n3,4\n")
    source = open_source(spark, [str(tmp_path)], replace(options, surveys_quotes=True), "spark")
    assert values(source.rows(["x"])) == ["1"]
