"""Theories of choice. In: a task, parameter values and the trials so far. Out: a policy at every decision node.

`base.py` has the interface, `planners/` and `learners/` have one file for each, and `bound.py` joins one to a task.
"""
