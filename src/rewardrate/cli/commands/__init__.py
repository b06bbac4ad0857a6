"""One module per command. Each defers slow imports to its function body, so that `--help` is fast."""
