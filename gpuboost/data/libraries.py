"""Which library a table comes from, found without importing any.

SciPy loads `scipy.sparse` when it is first used, so `import scipy` costs a dense table nothing.
"""

from gpuboost.lazy import is_instance


def is_sparse(table: object) -> bool:
    return is_instance(table, "scipy.sparse", "sparray", "spmatrix")


def is_pandas_frame(table: object) -> bool:
    return is_instance(table, "pandas", "DataFrame")


def is_polars_frame(table: object) -> bool:
    return is_instance(table, "polars", "DataFrame")


def is_arrow_table(table: object) -> bool:
    return is_instance(table, "pyarrow", "Table", "RecordBatch")
