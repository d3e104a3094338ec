"""One module per command. Each command is a Python function of the same name."""
