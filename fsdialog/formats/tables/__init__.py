"""Tables with one row per segment: CSV, TSV, workbooks and data frames (docs/corpora.md).

`delimited`, `workbook` and `frames` each yield a grid of cells. `reading` assigns its columns
(`columns`), parses its rows (`rows`) and joins them into turns (`turns`). `writing` is the inverse.
"""
