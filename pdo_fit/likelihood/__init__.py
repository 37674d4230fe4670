"""The probability of the responses. In: an agent, checked choices and parameter values. Out: log-likelihoods."""
