"""Representatives, heads, calibration and the model file. Arrays only: no images and no networks."""
