"""Check that each documented DuckDB client reads the same rows as the installed one.

python tests/store/check_older_clients.py

`uv` downloads the clients, so `.ci/run` calls this script and `make test` does not.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

CLIENT_VERSIONS = ("1.4", "1.5")
EMPTY_VIEWS = {"orphans"}


def fill_workspace(root):
    """Return the path of a database in which every view but `EMPTY_VIEWS` has rows."""
    # The process of an older client has DuckDB alone.
    from released.make import populate_workspace

    from tracker import Workspace

    populate_workspace(root)
    workspace = Workspace(root, mirror=False)
    workspace.reproduce(family="days", repetitions=1)
    runs = "a,default,optimal,1\na,fast,crashed,1\nb,default,time_limit,60\nb,fast,optimal,2\n"
    (root / "failures.csv").write_text(f"instance,configuration,status,seconds\n{runs}")
    workspace.import_results(root / "failures.csv", family="failures", time_limit=60)
    workspace.add(family="days", features={"day0": {"price": 5}})
    workspace.status()  # replays the journal
    return root / "miptrack.duckdb"


def format_row(row):
    """Round floats, since the order of a sum differs between clients."""
    return repr([round(value, 6) + 0.0 if isinstance(value, float) else value for value in row])


def read_relations(database, catalog):
    """Return the sorted rows, or the error message, of each `view` or `table`, by name."""
    relations = {}
    with duckdb.connect(database, read_only=True) as connection:
        names = connection.sql(f"SELECT {catalog}_name FROM duckdb_{catalog}s").fetchall()
        for (name,) in names:
            try:
                rows = connection.sql(f"FROM {name}").fetchall()
                relations[name] = sorted(map(format_row, rows))
            except duckdb.Error as error:
                relations[name] = str(error).splitlines()[0]
    return relations


def read_database(database):
    return read_relations(database, "table") | read_relations(database, "view")


def read_with_client(database, version):
    command = [Path(sys.executable).with_name("uv"), "run", "--quiet", "--no-project", "--isolated"]
    command += ["--python", sys.executable, "--with", f"duckdb=={version}.*", __file__, database]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    actual_version, relations = json.loads(output)
    assert actual_version.startswith(f"{version}."), actual_version
    return relations


def find_differences(database):
    """Yield a message for each view or table that a client reads differently."""
    expected = read_database(database)
    for name, rows in read_relations(database, "view").items():
        if isinstance(rows, str):
            yield f"DuckDB {duckdb.__version__}, {name}: {rows}"
        elif not rows and name not in EMPTY_VIEWS:
            yield f"The view {name} has no rows to compare; add some in fill_workspace."
    for version in CLIENT_VERSIONS:
        actual = read_with_client(database, version)
        for name, expected_rows in expected.items():
            if isinstance(rows := actual.get(name, "it is missing"), str):
                yield f"DuckDB {version}, {name}: {rows}"
            elif rows != expected_rows:
                examples = sorted(set(rows) ^ set(expected_rows))[:2]
                yield f"DuckDB {version}, {name}: the rows differ, such as {examples}"
        print(f"Compared {len(expected)} views and tables with DuckDB {version}.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps([duckdb.__version__, read_database(sys.argv[1])]))
    else:
        with tempfile.TemporaryDirectory() as directory:
            differences = list(find_differences(fill_workspace(Path(directory).resolve())))
        sys.exit("\n".join(differences) or None)
