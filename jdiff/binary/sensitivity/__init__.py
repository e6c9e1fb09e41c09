"""How a binary model's posterior, its evidence and a ranking depend on what was assumed."""
