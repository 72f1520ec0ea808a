"""The train state, step functions, and the one training loop."""
