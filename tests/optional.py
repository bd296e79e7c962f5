"""Libraries that a machine may lack and still run the CUDA tests. The extra `test` installs them all."""

try:
    import polars as pl
except ImportError:
    pl = None

__all__ = ["pl"]
