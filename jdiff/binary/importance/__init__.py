"""Independent weighted draws of the posterior, and the evidence and summaries that they give."""
