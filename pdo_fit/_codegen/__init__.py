"""Formulas in, machine code out, for loops that XLA runs slowly on a CPU because each turn does so little.

The code works on several trials or participants at once, one in each lane of the processor's vector registers. It knows
nothing of tasks or agents, and all that it computes also has a plain form in JAX, to which tests hold it equal.

A `Recurrence` compiles a JAX function into a loop over a sequence. Any other loop is written as a `Kernel`, with the
arithmetic of `terms.py`.
"""

from pdo_fit._codegen.alike import rearrangements
from pdo_fit._codegen.kernel import LANES, Kernel, Place, in_lanes
from pdo_fit._codegen.sequences import Recurrence, StepData, StepScores
from pdo_fit._codegen.stretches import Route, route_through
from pdo_fit._codegen.terms import UnsuitableError

__all__ = [
    "LANES",
    "Kernel",
    "Place",
    "Recurrence",
    "Route",
    "StepData",
    "StepScores",
    "UnsuitableError",
    "in_lanes",
    "rearrangements",
    "route_through",
]
