"""Tables as labs save them come in. `Choices` go out: trials that the task can produce, in the order played."""
