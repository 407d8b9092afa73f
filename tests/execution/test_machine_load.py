import pytest

from tracker.execution.machine_load import LoadMonitor


@pytest.mark.parametrize(
    ("runs", "expected_share"),
    [
        ([(4, 2), (4, 2)], 0.5),
        ([(4, 3.9)], None),
        ([(4, 15)], None),  # several threads
        ([(1, 0.5)], None),  # too short to tell
        ([(60, 0.01)], None),  # the solver is a child process
    ],
)
def test_machine_is_busy_if_wall_time_is_well_above_cpu_time(runs, expected_share):
    monitor = LoadMonitor()
    for seconds, cpu_seconds in runs:
        monitor.add_run(seconds, cpu_seconds)
    assert monitor.busy_cpu_share == expected_share
