"""The numerical methods. They know terms only as the columns of a matrix."""
