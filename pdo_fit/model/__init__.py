"""The statistical model. In: formulas, priors and choices. Out: a `ConditionedModel`, checked for identifiability."""
