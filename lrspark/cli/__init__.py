"""The command line, which the spark-submit jobs share."""
