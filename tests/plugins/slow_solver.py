"""A second fake solver: eight times as slow as `fake_solver`, and with a default gap of 1%."""

import fake_solver

DEFAULT_GAP = 0.01


def solve(request):
    return fake_solver.solve(request, base_seconds=1.6)


def __getattr__(name):
    return getattr(fake_solver, name)
