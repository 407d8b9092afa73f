"""Detect a busy machine, on which a solver's wall time is well above its CPU time."""

_MIN_IDLE_CPU_SHARE = 0.8
_MIN_MEASURED_CPU_SHARE = 0.02
"""A plug-in that starts a child process reports less than this, which says nothing of the load."""
_MIN_SAMPLE_SECONDS = 3.0


def is_machine_busy(seconds: float, cpu_seconds: float) -> bool:
    """Return whether runs of `seconds` in wall time had to wait for a core."""
    return _MIN_MEASURED_CPU_SHARE * seconds < cpu_seconds < _MIN_IDLE_CPU_SHARE * seconds


class LoadMonitor:
    """Sums the wall time and the CPU time of a campaign's runs."""

    def __init__(self) -> None:
        self._seconds = self._cpu_seconds = 0.0

    def add_run(self, seconds: float, cpu_seconds: float) -> None:
        if cpu_seconds > _MIN_MEASURED_CPU_SHARE * seconds:
            self._seconds += seconds
            self._cpu_seconds += cpu_seconds

    @property
    def busy_cpu_share(self) -> float | None:
        """The CPU time over the wall time if that shows a busy machine, and otherwise None."""
        if self._seconds < _MIN_SAMPLE_SECONDS or not is_machine_busy(
            self._seconds, self._cpu_seconds
        ):
            return None
        return self._cpu_seconds / self._seconds


def describe_busy_machine(cpu_share: float) -> str:
    """Return the message for a `LoadMonitor.busy_cpu_share` of `cpu_share`."""
    return (
        f"The solver's CPU time was only {cpu_share:.0%} of its wall time, so the machine is busy "
        "and the times are noisy. Stop other work, or lower --jobs."
    )
