"""The Spark engine. Importing this package does not import pyspark."""
