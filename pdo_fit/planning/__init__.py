"""Exact planning. In: a task's arrays for a batch of trials. Out: a belief graph, its MDP, and policies on it.

`belief_mdp.py` holds a graph step by step, and `rolled.py` holds a large one as a single step. `backward_induction.py`
solves either. For the sampler on a CPU, `native.py` hands a rolled graph to the machine code of `loops.py`.
"""
