"""Records in, blocks out: who got how many bytes, and from which line to which."""
