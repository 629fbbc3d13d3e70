"""Pixels to features: feature spaces, their networks, the runners and the feature cache."""
