"""A model as SQL: the export, and the column expressions that score a Spark DataFrame."""
