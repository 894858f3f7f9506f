"""Delta tables, read without Spark."""
