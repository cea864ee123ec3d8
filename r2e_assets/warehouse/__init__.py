"""Parquet files, and the DuckDB views over them."""
