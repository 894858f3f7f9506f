"""`lrspark mahout`: Mahout 0.9's commands, and the import of its models."""
