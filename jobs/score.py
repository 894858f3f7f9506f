"""spark-submit [Spark's options] jobs/score.py MODEL DATA... --output PATH"""

import sys

from lrspark.cli.main import job

if __name__ == "__main__":
    sys.exit(job("score"))
