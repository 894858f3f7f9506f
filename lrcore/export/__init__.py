"""A model as one formula, and that formula as SQL: for export, and to score a Spark DataFrame in the JVM."""
