"""One module per command, with `run(options)` and `show(result, options)`."""
