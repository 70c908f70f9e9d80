"""Exact search of points that are spread over a Dask cluster."""

try:
    from vicinal.dask.sharded import ShardedIndex
except ModuleNotFoundError as error:
    error.add_note('vicinal.dask needs Dask. In the vicinal checkout: pip install ".[dask]"')
    raise

__all__ = ["ShardedIndex"]
