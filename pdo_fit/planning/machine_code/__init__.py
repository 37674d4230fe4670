"""Formulas in, machine code out, for loops that XLA runs slowly on a CPU because each turn does so little.

The code works on several trials or participants at once, one in each lane of the processor's vector registers. It knows
nothing of tasks or agents, and all that it computes also has a plain form in JAX, to which tests hold it equal.
"""
