"""spark-submit [Spark's options] jobs/evaluate.py MODEL DATA..."""

import sys

from lrspark.cli.main import job

if __name__ == "__main__":
    sys.exit(job("evaluate"))
