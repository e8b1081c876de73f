"""Tables in files: CSV, TSV, xlsx and Parquet."""
