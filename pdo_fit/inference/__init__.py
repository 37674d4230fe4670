"""From a model and choices to a posterior, and from a model to simulated choices."""
