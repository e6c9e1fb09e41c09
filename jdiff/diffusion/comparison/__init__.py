"""`compare`: four models for real series, whose α, σ and level are unknown."""
