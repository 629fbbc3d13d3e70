"""The task `inspect`: is this part good, and if not, where? docs/method.md describes it."""
