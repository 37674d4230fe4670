"""The classes that users hold. They only delegate."""
