"""Linear Gaussian models, for both families: building, conditioning, drawing and forecasting."""
