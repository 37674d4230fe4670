"""Plots, and the pages that hold them. In: a fit, a policy or a study's scores. Out: figures and HTML."""
