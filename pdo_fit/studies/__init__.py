"""Studies of many fits."""
