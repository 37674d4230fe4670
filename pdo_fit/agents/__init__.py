"""Theories of choice, and what joins one to a task."""
