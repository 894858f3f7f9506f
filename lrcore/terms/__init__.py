"""The terms of a model, and the matrices that they make of a block of rows."""
