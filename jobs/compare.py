"""spark-submit [Spark's options] jobs/compare.py OLD NEW DATA..."""

import sys

from lrspark.cli.main import job

if __name__ == "__main__":
    sys.exit(job("compare"))
