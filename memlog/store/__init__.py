"""Runs on disk: `run.json` and a folder of Parquet parts for each table."""
