"""Building trials, and executing their runs on threads, processes or a Dask cluster."""
