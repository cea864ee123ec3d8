"""Write, read, validate and run a task folder."""
