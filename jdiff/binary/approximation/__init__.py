"""A Gaussian approximation of the posterior, which the exact samplers use as their proposal."""
