"""Files and in-memory tables, cut into splits that yield blocks of raw rows."""
