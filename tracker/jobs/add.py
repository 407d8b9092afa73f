"""The `add` command: register model files as instances of a family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from tracker.errors import InputError
from tracker.execution.preparation import read_instances
from tracker.formatting import list_examples
from tracker.importing.instances import (
    FeatureSource,
    build_feature_vector_row,
    build_instance_row,
    load_user_features,
)
from tracker.instances.files import compute_instance_id, find_model_files, instance_name
from tracker.instances.versioning import is_copy_current
from tracker.jobs.progress import Progress
from tracker.store.database import Store
from tracker.store.records import resolve_family, resolve_family_row
from tracker.store.session import Row, Session

_Assignment = tuple[str | None, str | None]
"""An instance's side and group in the user's splits table."""


@dataclass(frozen=True)
class Added:
    """The result of `add`. The field names are the keys of its JSON output."""

    family: str
    added: int
    known: int
    """The number of files whose content the family already had, under any name."""
    refused: list[str]
    """An error message for each file that could not be used."""


def find_family(store: Store, paths: Sequence[Path], family: str | None) -> str:
    """Return the family that `paths` would be added to, or without paths the existing family."""
    if not paths:
        with store.read() as session:
            return resolve_family(session, family)
    files = find_model_files(paths)
    with store.write() as session:
        return _get_family_row(session, store.root, paths, files, family)["family"]


def _get_family_row(
    session: Session, root: Path, paths: Sequence[Path], files: Sequence[Path], family: str | None
) -> Row:
    directory = next((path for path in paths if path.is_dir()), None)
    if len(files) == 1:
        default_name = instance_name(files[0])
    else:
        default_name = files[0].resolve().parent.name if files else ""
    return resolve_family_row(session, root, family, directory, default_name)


def add_instances(
    store: Store,
    paths: Sequence[Path],
    family: str | None,
    features: FeatureSource | None,
    splits: Path | None,
    progress: Progress,
    while_parsing: Callable[[], object] = lambda: None,
) -> Added:
    """Add the model files in `paths`, and return the counts and the errors.

    An invalid file is reported in the result. If no file is valid, `InputError` is raised.

    Args:
        store: The workspace's database.
        paths: Model files, or directories of them.
        family: The family's name; by default it is derived from `paths`.
        features: The user's features, by instance name.
        splits: A table that assigns instances to sides and groups.
        progress: Receives warnings and the number of parsed files.
        while_parsing: Called while the workers parse the files.
    """
    files = find_model_files(paths) if paths else []
    features_by_name, assignments_by_name = load_user_features(features), _read_splits(splits)
    with store.write() as session:
        family_record = _get_family_row(session, store.root, paths, files, family)
        family = family_record["family"]
        members = {
            row["instance_id"]: row
            for row in session.fetch_rows("select_family_instances", family=family)
        }
        stored_sides = (
            dict(session.execute("select_split_assignments").fetchall())
            if assignments_by_name
            else {}
        )
        ids_with_features = set(session.fetch_column("select_instances_with_features"))

    files_by_id, errors = _identify_files(files)
    unparsed_files = {
        instance_id: file
        for instance_id, file in files_by_id.items()
        if instance_id not in ids_with_features
        or not is_copy_current(store.get_instance_directory(instance_id))
    }
    feature_rows, parse_errors = read_instances(store, unparsed_files, progress, while_parsing)
    errors += parse_errors.values()
    file_names = {
        instance_id: instance_name(file)
        for instance_id, file in files_by_id.items()
        if instance_id not in parse_errors
    }
    if files and not file_names:
        raise InputError("\n".join(errors))

    instances = {
        instance_id: build_instance_row(instance_id, family, name, "added")
        for instance_id, name in file_names.items()
        if members.get(instance_id, {}).get("origin", "seen") == "seen"
    }
    added_count = len(instances)
    named_ids = _list_instance_names(members, file_names)
    _check_table_names(features_by_name, named_ids, "features", [], progress)
    unassigned_names = [
        name
        for instance_id, name in named_ids
        if instance_id not in stored_sides and name not in assignments_by_name
    ]
    _check_table_names(assignments_by_name, named_ids, "splits", unassigned_names, progress)
    feature_rows += [
        build_feature_vector_row(instance_id, "user", vector)
        for instance_id, vector in _index_by_id(features_by_name, named_ids).items()
    ]
    assignments = _index_by_id(assignments_by_name, named_ids)
    _check_assignments(assignments, members | instances, stored_sides)
    split_rows = []
    for instance_id, (side, group) in assignments.items():
        row = instances.get(instance_id) or build_instance_row(
            instance_id, family, members[instance_id]["name"], "seen"
        )
        instances[instance_id] = row | {"group_name": group}
        if side:
            split_rows.append({"instance_id": instance_id, "side": side})
    store.record_rows(
        families=[family_record],
        instances=list(instances.values()),
        feature_vectors=feature_rows,
        splits=split_rows,
    )
    store.flush()
    return Added(family, added_count, len(files) - len(errors) - added_count, errors)


def _read_splits(path: Path | None) -> Mapping[str, _Assignment]:
    if path is None:
        return {}
    from tracker.importing.instance_tables import read_splits

    return read_splits(path)


def _identify_files(files: Sequence[Path]) -> tuple[dict[int, Path], list[str]]:
    """Return the first file with each instance id, and a message for each unreadable file."""
    files_by_id: dict[int, Path] = {}
    errors = []
    for file in files:
        try:
            files_by_id.setdefault(compute_instance_id(file), file)
        except InputError as error:
            errors.append(str(error))
    return files_by_id, errors


def _list_instance_names(
    members: Mapping[int, Row], file_names: Mapping[int, str]
) -> list[tuple[int, str]]:
    """Return the id and name of each instance that the user's tables can refer to.

    If a file has the name of a stored instance, the name refers to the file.
    """
    shadowed_names = set(file_names.values())
    return [
        (instance_id, row["name"])
        for instance_id, row in members.items()
        if row["name"] not in shadowed_names
    ] + list(file_names.items())


def _index_by_id[T](table: Mapping[str, T], named_ids: Sequence[tuple[int, str]]) -> dict[int, T]:
    return {instance_id: table[name] for instance_id, name in named_ids if name in table}


def _check_table_names(
    table: Mapping[str, object],
    named_ids: Sequence[tuple[int, str]],
    table_name: str,
    unassigned_names: Sequence[str],
    progress: Progress,
) -> None:
    """Report the rows of `table` that match no instance.

    They are an error if no row matches, or if there are `unassigned_names`: instances to which a
    misspelt row would give a permanent random side.
    """
    known_names = {name for _, name in named_ids}
    if not (unknown_names := [name for name in table if name not in known_names]):
        return
    if len(unknown_names) == len(table):
        raise InputError(
            f"The {table_name} table names none of the family's instances; it starts with "
            f"{unknown_names[0]}. An instance's name is its file name without suffixes."
        )
    examples = list_examples(unknown_names)
    message = f"The {table_name} table has rows that match no instance of the family: {examples}."
    if unassigned_names:
        raise InputError(
            f"{message} It has no row for {list_examples(unassigned_names)}. A split assignment "
            "is permanent, so correct or delete those rows."
        )
    progress.note(f"{message} They are ignored.")


def _check_assignments(
    assignments: Mapping[int, _Assignment],
    members: Mapping[int, Row],
    stored_sides: Mapping[int, str],
) -> None:
    """Raise `InputError` if `assignments` would move an instance or divide a group.

    Either would leak training data into the validation or test set.
    """
    if not assignments:
        return
    group_sides: dict[str, str] = {}
    for instance_id, member in members.items():
        requested_side, group = assignments.get(instance_id, (None, None))
        side = stored_sides.get(instance_id, requested_side)
        group = group or member.get("group_name")
        if requested_side not in (None, side):
            cause = f"{member['name']} is a {side} instance, so it cannot be {requested_side}"
        elif side and group and group_sides.setdefault(group, side) != side:
            cause = f"The group {group} has both {group_sides[group]} and {side} instances"
        else:
            continue
        raise InputError(
            f"{cause}. A split assignment is permanent; use a new workspace for a new split."
        )


def add_inputs(
    store: Store,
    paths: Sequence[Path],
    family: str,
    features: FeatureSource | None,
    splits: Path | None,
    progress: Progress,
    while_parsing: Callable[[], object] = lambda: None,
) -> None:
    """Add the inputs of `tune` or `collect`, if any, and report each invalid file."""
    if paths or features or splits:
        for message in add_instances(
            store, paths, family, features, splits, progress, while_parsing
        ).refused:
            progress.note(f"Left out: {message}")


def preload_tuning_modules() -> None:
    """Import the slow modules that `tune` needs. Call it while the workers parse the files."""
    for module in ("tracker.jobs.tune", "sklearn.cluster"):
        import_module(module)
