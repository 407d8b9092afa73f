"""The DuckDB database of a workspace: connections, named queries, migrations, the journal."""
