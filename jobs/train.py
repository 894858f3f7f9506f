"""spark-submit [options] jobs/train.py simple|logistic|linear|glm DATA... --target COL --model PATH"""

import sys

from lrspark.cli.main import job

if __name__ == "__main__":
    sys.exit(job("train"))
