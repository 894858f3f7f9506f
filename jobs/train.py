"""spark-submit [Spark's options] jobs/train.py KIND DATA... --target COL --model PATH"""

import sys

from lrspark.cli.main import job

if __name__ == "__main__":
    sys.exit(job("train"))
