"""Agents that plan, one a file. In: a belief MDP and parameter values. Out: a policy at every decision node."""
