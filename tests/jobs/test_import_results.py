import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracker.errors import InputError, UsageError
from tracker.jobs.import_results import import_results
from tracker.store.database import Store
from tracker.store.records import load_current_scenario, load_points
from tracker.store.session import get_utc_now

NAMED_RUNS = """instance,configuration,status,seconds
a,default,optimal,8
a,fast,optimal,2
b,default,time_limit,60.02
b,fast,optimal,5
"""
PARAMETER_RUNS = """instance,cuts,heuristics,status,seconds
a,0,on,optimal,8
a,2.0,on,optimal,2
a,2,off,optimal,3
"""
SPACE_TOML = """[parameters]
cuts = { values = [0, 1, 2], default = 0 }
heuristics = { values = ["on", "off"], default = "on" }
[[forbid]]
cuts = 1
heuristics = "off"
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def write_file(store, name, text):
    path = store.root / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def import_text(store, text, name="hydro.csv", **options):
    return import_results(store, write_file(store, name, text), **options)


def run_query(store, sql):
    with store.read() as session:
        return session.execute_sql(sql).fetchall()


def load_checked_scenario(store, family="hydro"):
    """Return the current scenario, and assert that its points are the configurations with runs."""
    with store.read() as session:
        scenario = load_current_scenario(session, family)
        points = load_points(session, scenario)
    assert all(
        scenario.get_configuration_id(point) == configuration_id
        for configuration_id, point in points.items()
    )
    assert set(points) == {row[0] for row in run_query(store, "SELECT configuration_id FROM runs")}
    assert run_query(store, "FROM orphans") == []
    return scenario


def test_import_stores_costs_and_is_idempotent(store):
    features = write_file(store, "f.csv", "instance,size\na.mps,1\nunrun,3\n")
    first, second = (import_text(store, NAMED_RUNS, features=features) for _ in range(2))
    assert (first.family, first.runs_added, first.baseline) == ("hydro", 4, "default")
    assert first.time_limit_seconds == 60
    assert (second.runs_added, second.runs_known) == (0, 4)
    costs = run_query(store, "SELECT cost FROM performance WHERE objective = 'time' ORDER BY 1")
    assert costs == [(2,), (5,), (8,), (600,)]
    assert run_query(store, "SELECT kind, finished_at IS NOT NULL FROM campaigns") == [
        ("import", True)
    ]
    sizes = run_query(store, "SELECT name, value FROM instances JOIN features USING (instance_id)")
    assert sorted(sizes) == [("a", 1), ("unrun", 3)]


ROWS = st.lists(
    st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.integers(1, 2)), min_size=1
)


@settings(derandomize=True, max_examples=6, deadline=None)
@given(ROWS, ROWS)
def test_stored_count_of_a_run_is_its_maximum_count_in_one_table(tmp_path_factory, first, second):
    store = Store(tmp_path_factory.mktemp("repeats"))
    for rows in (first, second):
        lines = "".join(
            f"{instance},{name},{seconds},optimal\n" for instance, name, seconds in rows
        )
        import_text(store, "instance,configuration,seconds,status\n" + lines)
    stored = run_query(
        store,
        "SELECT i.name, c.name, seconds FROM runs JOIN instances i USING (instance_id) "
        "JOIN configurations c USING (configuration_id)",
    )
    assert Counter(stored) == Counter(first) | Counter(second)


def test_later_import_keeps_solver_limit_and_baseline_and_extends_the_space(store):
    import_text(store, NAMED_RUNS, solver="cplex", time_limit=61, baseline="fast")
    later = import_text(
        store, "instance,configuration,status,seconds\na,bold,optimal,1\n", "more.csv"
    )
    assert (later.family, later.time_limit_seconds, later.baseline) == ("hydro", 61, "fast")
    scenario = load_checked_scenario(store)
    assert scenario.setup.solver == "cplex"
    assert scenario.space.parameters[0].values == ("bold", "default", "fast")
    assert scenario.space.default == (2,)


def test_family_of_a_generic_file_name_is_named_after_the_directory(store):
    assert [import_text(store, NAMED_RUNS, f"{n}/runs.csv").family for n in "xy"] == ["x", "y"]


def test_invalid_rows_are_reported_together_and_nothing_is_stored(store):
    invalid_rows = (
        "c,fast,odd,1\nc,fast,optimal,\n\nc,,optimal,-1\nc,fast\n" + "c,fast,odd,1\n" * 500
    )
    with pytest.raises(InputError) as error_info:
        import_text(store, NAMED_RUNS + invalid_rows)
    for part in (
        "504 bad rows", "and 496 more: status 'odd'", "line 7: seconds is empty",
        "line 9: configuration is empty", "line 9: seconds '-1' is negative", "line 10: the header",
    ):  # fmt: skip
        assert part in str(error_info.value)
    with pytest.raises(UsageError, match=r"baseline slow .* default, fast"):
        import_text(store, NAMED_RUNS, baseline="slow")
    assert run_query(store, "SELECT count(*) FROM runs UNION SELECT count(*) FROM instances") == [
        (0,)
    ]


def test_custom_columns_statuses_and_missing_markers_are_mapped(store):
    text = "Model;cuts;Code;Time;Gap;Nodes\na;-1;101;1,5;;7\na;1;107;9;12,5%;-1\na;2;107;9;inf;3\n"
    import_text(
        store, text, objective="gap", missing=["-1"], baseline="cuts=-1",
        columns={"model": "instance", "Code": "status", "Time": "seconds"},
        statuses={"101": "optimal", "107": "time_limit"},
    )  # fmt: skip
    query = "SELECT solver_status, seconds, gap, nodes FROM runs ORDER BY run_id"
    assert run_query(store, query) == [
        ("101", 1.5, 0, 7), ("107", 9, 0.125, None), ("107", 9, math.inf, 3),
    ]  # fmt: skip
    scenario = load_checked_scenario(store)
    assert (scenario.objective, scenario.space.to_settings(scenario.space.default)) == (
        "gap",
        {"cuts": -1},
    )


def test_an_objective_needs_its_column(store):
    with pytest.raises(InputError, match="no values for the objective gap"):
        import_text(store, NAMED_RUNS, objective="gap")


def test_extra_columns_are_ignored_if_configurations_have_names(store):
    result = import_text(
        store, "instance,configuration,status,seconds,cpu\na,default,optimal,1,x\n"
    )
    assert any("Ignored the columns cpu" in note for note in result.notes)
    assert run_query(store, "SELECT name, parameters FROM configurations") == [("default", "{}")]


def test_inferred_space_allows_only_the_imported_combinations(store):
    assert import_text(store, PARAMETER_RUNS).baseline == "cuts=2,heuristics=on"
    assert len(list(load_checked_scenario(store).space.iterate_points())) == 3
    later = import_text(
        store, "instance,heuristics,cuts,status,seconds\na,,,optimal,9\na,on,2,optimal,2\n"
    )
    assert (later.runs_added, later.runs_known, later.baseline) == (1, 1, "default")
    assert len(list(load_checked_scenario(store).space.iterate_points())) == 4
    with pytest.raises(UsageError, match="new --family"):
        import_text(store, NAMED_RUNS)


def test_given_space_keeps_configuration_names_and_applies_to_later_imports(store):
    header = "instance,configuration,cuts,heuristics,status,seconds\n"
    rows = "a,default,0,on,optimal,8\na,bold,2,off,optimal,2\n"
    import_text(store, header + rows, space=write_file(store, "space.toml", SPACE_TOML))
    assert (
        import_text(store, "instance,configuration,status,seconds\nb,bold,optimal,1\n").runs_added
        == 1
    )
    assert run_query(store, "SELECT name, is_default FROM configurations ORDER BY 1") == [
        ("bold", False), ("default", True),
    ]  # fmt: skip
    assert load_checked_scenario(store).space.size == 6
    invalid_rows = "a,x,1,off,optimal,1\na,y,7,on,optimal,1\na,bold,1,on,optimal,1\n"
    with pytest.raises(InputError, match=r"(?s)2: .*forbids.*3: cuts '7'.*4: configuration 'bold'"):
        import_text(store, header + invalid_rows)


def test_runs_refer_to_the_existing_instance_of_the_same_name(store):
    row = {
        "instance_id": 5,
        "family": "models",
        "name": "a",
        "origin": "added",
        "added_at": get_utc_now(),
    }
    store.record_rows(families=[{"family": "models"}], instances=[row])
    assert import_text(store, NAMED_RUNS.replace("\na,", "\na.mps,")).family == "models"
    assert run_query(store, "SELECT count(*) FROM runs WHERE instance_id = 5") == [(2,)]


def test_aslib_import_stores_cutoff_features_and_folds(store):
    def write_arff(name, attributes, rows):
        header = "".join(
            f"@ATTRIBUTE {a} STRING\n" for a in ["instance_id", "repetition", *attributes]
        )
        write_file(store, f"TOY/{name}.arff", f"@RELATION r\n{header}\n@DATA\n{rows}")

    runs = "a,1,p,1,ok\nb,1,p,1000,timeout\na,1,q,70,ok\nb,1,q,80,ok\n"
    write_arff("algorithm_runs", ["algorithm", "PAR10", "runstatus"], runs)
    write_arff("feature_values", ["size", "kind"], "% a,1,9,x\na,1,2,lp\na,2,4,lp\nb,1,?,qp\n")
    write_arff("cv", ["fold"], "a,1,1\nb,1,2\na,2,2\nb,2,1\n")
    description = "performance_measures: [PAR10]\nperformance_type: [runtime]\n"
    write_file(store, "TOY/description.txt", description + "algorithm_cutoff_time: 100\n")
    result = import_results(store, store.root / "TOY")
    assert (result.family, result.time_limit_seconds, result.baseline) == ("TOY", 100, "q")
    assert run_query(store, "SELECT max(seconds) FROM runs") == [(100,)]
    features = run_query(store, "SELECT feature, value FROM features ORDER BY ALL")
    assert features == [
        ("kind=lp", 0), ("kind=lp", 1), ("kind=qp", 0), ("kind=qp", 1), ("size", 3), ("size", None),
    ]  # fmt: skip
    folds = run_query(
        store, "SELECT name, fold FROM folds JOIN instances USING (instance_id) ORDER BY 1"
    )
    assert folds == [("a", 1), ("b", 2)]
    load_checked_scenario(store, "TOY")


@pytest.mark.parametrize("cell", ["(1)", "1-", "０．５", "#DIV/0!", "about 2"])
def test_malformed_number_in_a_parameter_column_is_rejected(store, cell):
    with pytest.raises(InputError, match=r"line 5: cuts .* is a malformed number"):
        import_text(store, f"{PARAMETER_RUNS}a,{cell},on,optimal,1\n")


def test_parameter_column_may_mix_numbers_strings_and_missing_values(store):
    rows = "".join(f"a,{cell},on,optimal,1\n" for cell in ("auto", "l2", "inf", "-", "-1e-3"))
    assert import_text(store, PARAMETER_RUNS + rows).configurations == 8


def test_exact_heading_takes_precedence_over_a_normalized_match(store):
    text = "instance,Run Name,run-name,Status,status,seconds\na,x,p,old,ok,1\na,x,q,old,ok,2\n"
    import_text(store, text, columns={"run-name": "configuration"})
    assert run_query(store, "SELECT name FROM configurations ORDER BY 1") == [("p",), ("q",)]
    with pytest.raises(InputError, match="two columns for configuration"):
        import_text(store, text, columns={"RUN_NAME": "configuration"})


def test_parameter_that_matches_two_headings_inexactly_is_rejected(store):
    text = "instance,Cuts,CUTS,status,seconds\na,0,2,ok,1\n"
    with pytest.raises(InputError, match="several columns for cuts: Cuts, CUTS"):
        import_text(store, text, space=write_file(store, "space.toml", SPACE_TOML))


def test_exact_status_mapping_takes_precedence(store):
    text = "instance,configuration,status,seconds\na,x,t,1\nb,x,T,60\n"
    import_text(store, text, statuses={"t": "optimal", "T": "time_limit"})
    assert run_query(store, "SELECT status FROM runs ORDER BY seconds") == [
        ("optimal",),
        ("time_limit",),
    ]


def test_time_limit_is_not_inferred_from_runs_that_reached_another_limit(store):
    rows = "a,x,NODE_LIMIT,2\nb,x,NODE_LIMIT,3\nc,x,Time limit reached,60\n"
    assert (
        import_text(store, "instance,configuration,status,seconds\n" + rows).time_limit_seconds
        == 60
    )


def test_parameters_of_an_earlier_import_stay_parameters_in_a_sparse_table(store):
    import_text(store, PARAMETER_RUNS)
    text = "instance,cuts,heuristics,effort,status,seconds\nb,5,on,1.5,ok,1\nc,6,on,2.5,ok,1\n"
    assert import_text(store, text, family="hydro").configurations == 2
    assert [p.name for p in load_checked_scenario(store).space.parameters] == ["cuts", "heuristics"]
