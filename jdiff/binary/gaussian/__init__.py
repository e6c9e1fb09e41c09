"""Linear Gaussian state space algebra, as plain functions of arrays."""
