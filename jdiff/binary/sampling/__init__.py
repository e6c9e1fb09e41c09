"""Running the kernel: chains on threads, warm-up, bounded storage and the stopping rule."""
