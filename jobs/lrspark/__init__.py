"""Regression from raw tables, on Spark or on one machine."""
