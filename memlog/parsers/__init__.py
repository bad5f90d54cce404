"""Lines in, typed records out. One module declares each format."""
