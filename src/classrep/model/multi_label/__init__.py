"""The task multi-label: which of these things does an image show? docs/method.md describes it."""
