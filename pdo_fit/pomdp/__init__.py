"""What a task is. In: its author's arrays and rules. Out: a checked `Task`, and its arrays for any trial."""
