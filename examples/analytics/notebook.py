"""Reads a report into pandas, and then an exported file."""

import pandas

from headrace import Pipeline

weekly = Pipeline("pipeline.yaml").query("SELECT event_date, users FROM weekly_users ORDER BY event_date").to_pandas()
print(weekly.to_string(index=False))

lines = pandas.read_parquet("lines.parquet")
for sku, amount in lines.groupby("sku")["amount"].sum().items():
    print(f"{sku}: {amount:.2f}")
