"""DuckDB, with nothing switched on that could reach a network or write a file."""

import duckdb

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=_SETTINGS)
    connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")  # in any locale
    connection.execute("SET enable_progress_bar = false")  # it would draw on standard output
    return connection
