"""An offline guard; `check_older_clients.py` reads the views with the clients themselves."""


def test_no_stored_view_or_macro_calls_if(run_query):
    """DuckDB 2 stores `if(...)` as a call of a function that 1.4 and 1.5 do not have."""
    definitions = """
        SELECT view_name AS name, sql FROM duckdb_views
        UNION ALL SELECT function_name, macro_definition FROM duckdb_functions() WHERE NOT internal
    """
    query = f"SELECT name FROM ({definitions}) WHERE regexp_matches(sql, ?, 'i')"
    assert {("runs",), ("runs_until",)} <= set(run_query(query, "select"))
    assert run_query(query, r'\bif"?\(') == []
