"""The expert NUTS baseline on a rainfall file, from a cold start to an ESS of about 1,000."""

import sys

import binary_peers
import jax
import numpy as np
from numpyro.diagnostics import effective_sample_size

jax.config.update("jax_enable_x64", True)
_, y, n = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, unpack=True)
run = binary_peers.sampler(binary_peers.expert_walk, 500, 1300, ("level_sd", "probability"))
draws = jax.device_get(run(jax.random.key(0), y, n, binary_peers.singular_basis(len(y), 1, 0.14)))
print(min(effective_sample_size(values).min() for values in draws.values()))
