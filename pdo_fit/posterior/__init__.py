"""Run a fit, summarise it, check it and store it. In: a `ConditionedModel`. Out: a `Result`, with its tables."""
