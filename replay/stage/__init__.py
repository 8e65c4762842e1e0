"""The batch job, which decodes archive objects into Parquet files for the warehouse."""
