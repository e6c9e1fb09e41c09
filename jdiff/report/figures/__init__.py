"""Figures of labelled arrays. Nothing here knows a model, and nothing uses pyplot."""
