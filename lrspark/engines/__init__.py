"""The two ways to run a pass over the data: threads, or Spark."""
