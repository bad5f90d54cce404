"""Bytes to clean, numbered lines. Knows no log format."""
