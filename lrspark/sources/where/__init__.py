"""Conditions on rows: parsed from SQL, tested on blocks, and used to skip files."""
