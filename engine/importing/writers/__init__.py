"""Writing a collection so that an import gives the same records.

exporter   Choosing the writer, and compressing.
delimited  CSV and TSV.
documents  JSON Lines and GeoJSON.
parquet    Parquet, which is GeoParquet if there are points or shapes.
typecheck  Which columns an import would give another type, in the formats that cannot state one.
"""
