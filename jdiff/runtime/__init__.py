"""Precision, threads, compiler options, stored programs and fast random numbers."""
