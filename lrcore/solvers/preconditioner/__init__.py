"""A model of the Hessian that is cheap to invert, and near enough that few passes are needed."""
