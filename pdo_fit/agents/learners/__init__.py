"""What can be learned, one a file. In: the trials so far. Out: the state with which an agent begins the next."""
