import gc
import tracemalloc
from contextlib import closing

import pytest

from tracker.execution import single_run as task
from tracker.execution.pool import Pool, compute_job_count
from tracker.execution.single_run import supervise_run
from tracker.instances.reading import register_instance
from tracker.processes.worker import Worker
from tracker.runs import RunRequest


@pytest.fixture
def create_request(write_instances, tmp_path):
    register_instance(write_instances([3]) / "day3.lp", tmp_path / "stored")

    def create_request(solver="fake", time_limit=5.0, **settings):
        return RunRequest(
            solver=solver,
            instance_directory=tmp_path / "stored",
            settings=settings,
            time_limit_seconds=time_limit,
        )

    return create_request


def test_solver_that_ignores_its_limit_is_killed_and_the_next_run_starts(
    create_request, monkeypatch
):
    with Worker() as worker:
        supervise_run(worker, create_request())
        with monkeypatch.context() as patch:
            patch.setattr(task, "GRACE_SECONDS", 0.2)
            assert (
                supervise_run(worker, create_request(time_limit=0.1, act="hang")).status == "killed"
            )
        assert supervise_run(worker, create_request()).status == "optimal"


def test_crash_keeps_the_signal_and_the_end_of_the_log(create_request):
    with Worker() as worker:
        result = supervise_run(worker, create_request(act="crash"))
    assert (result.status, result.solver_status) == ("crashed", "signal SIGSEGV")
    assert "last words" in result.log_tail


def test_solution_that_violates_a_row_is_detected(create_request):
    with Worker() as worker:
        assert supervise_run(worker, create_request(act="broken_row")).violation
        assert supervise_run(worker, create_request()).violation is None


def test_worker_exceeding_its_memory_limit_is_stopped(create_request):
    with Worker(memory_mb=300) as worker:
        assert supervise_run(worker, create_request(act="swell")).status == "memory_limit"


def test_leaking_worker_is_replaced_before_it_reaches_the_limit(create_request):
    with Worker(memory_mb=300) as worker:
        results = [supervise_run(worker, create_request(act="leak")) for _ in range(6)]
    assert {result.status for result in results} == {"optimal"}
    assert len({result.solver_status for result in results}) > 1  # process ids


def test_parent_memory_is_constant_over_a_thousand_runs(create_request):
    # Traced from the start, so that a replaced worker's pipe buffers (128 KiB each) cancel out.
    tracemalloc.start()
    try:
        with closing(Pool(1)) as pool:
            traced_bytes = []
            for run_count in 1, 1_000:
                for _ in range(run_count):
                    pool.submit(create_request()).result()
                gc.collect()
                traced_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert traced_bytes[1] - traced_bytes[0] < 50_000


def test_solve_time_excludes_reading_and_queueing(create_request):
    with closing(Pool(1)) as pool:
        pool.submit(create_request(sleep=1.0))
        result = pool.submit(create_request("scip")).result()
    assert 0 < result.seconds < 1.0
    assert result.read_seconds > 0 and result.cpu_seconds > 0 and result.peak_memory_mb > 10
    assert result.curve[-1][1:] == (3, 3)


def test_more_threads_than_cores_still_runs_one_job():
    assert compute_job_count(10_000) == 1
