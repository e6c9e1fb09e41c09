"""Elementary functions and random numbers, in forms that XLA vectorises on a CPU."""
