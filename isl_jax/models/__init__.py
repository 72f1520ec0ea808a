"""One-call fitting and the models that it returns."""
