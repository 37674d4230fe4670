"""Read a table of choices, check it against the task, and encode it."""
