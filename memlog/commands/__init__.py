"""One module per command. Each imports polars only when it runs, so that `--help` is quick."""
