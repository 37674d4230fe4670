"""The objects that users hold. In: tasks, tables and settings. Out: a `Fit`, a simulation or a study's scores."""
