"""Play a model forwards. In: a model, a design and true values. Out: a table of choices."""
