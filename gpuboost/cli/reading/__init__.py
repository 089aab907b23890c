"""From a CSV or Parquet file to typed columns. Nothing here knows of models.

A file is split into cells (`files`), each text column is surveyed (`census`) and given a kind
(`kinds`), and its cells are converted to that kind or refused (`columns`).
"""
