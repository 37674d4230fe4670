"""The probability of the responses. In: an agent, checked choices and parameter values. Out: log-likelihoods.

`base.Likelihood` is the interface that the later steps use, and `mixture.likelihood_for` builds one.
`forward.Chooser` gives a simulation the same policies. Counts, groups of trials and policy functions do not leave this
folder.
"""
