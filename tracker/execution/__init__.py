"""Make, check and record runs, on a local pool or a Dask cluster."""
