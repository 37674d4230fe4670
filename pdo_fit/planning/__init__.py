"""Exact planning. In: a task's arrays for a batch of trials. Out: a belief graph, its MDP, and policies on it."""
