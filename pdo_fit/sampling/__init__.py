"""Draw from a posterior. In: a `ConditionedModel`. Out: draws of every effect, by NUTS or an approximation."""
