"""What a task is. In: a declaration of arrays and rules. Out: a checked `Task`, which `task.compiled` evaluates."""
