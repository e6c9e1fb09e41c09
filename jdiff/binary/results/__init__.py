"""What a fit tells its user, and how that is printed, exported and stored."""
