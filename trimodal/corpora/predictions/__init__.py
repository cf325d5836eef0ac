"""The predictions of other tools, which `evaluate` scores."""
