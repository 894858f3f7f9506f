"""The mathematics of lrspark: NumPy, SciPy and in-memory Arrow. No Spark, files, clock or printing."""
