"""Our stored formats, and other people's."""
