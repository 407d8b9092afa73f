"""Detect what a user has customized in a PySCIPOpt Model, and protect it from tuned parameters."""

import ctypes
import re
from functools import cache
from typing import Any

import pyscipopt.scip

from tracker.solvers import scip
from tracker.spaces.space import Settings

_PRIORITY = re.compile(r"\w+/[^/]+/(std|memsave)?priority")
# For each category of plug-in, the built-in parameters that can outrank or disable a plug-in.
# A node without an LP calls neither separators nor `branchexeclp`, hence `lp/solvefreq`.
_COMPETING_PARAMETERS = {
    "branching": r"branching/\w+/priority|lp/solvefreq",
    "nodeselection": r"nodeselection/\w+/(std|memsave)priority",
    "cutselection": r"cutselection/\w+/priority",
    "heuristics": r"heuristics/\w+/priority",
    "separating": r"separating/(\w+|\w+/priority)|lp/solvefreq",
    "presolving": r"presolving/(\w+|\w+/priority)",
    "propagating": r"propagating/(\w+|\w+/priority)",
    "constraints": r"(separating|presolving|propagating)/\w+|lp/solvefreq",
    "pricers": r"lp/solvefreq",
}
_PRIORITY_SELECTED_CATEGORIES = ("branching", "nodeselection", "cutselection")


def get_user_parameters(model: Any) -> Settings:
    """Return the parameters that differ from SCIP's defaults or belong to a user's plug-in."""
    return dict(sorted(model.getParams().items() - scip.defaults().items()))


def get_protected_parameters(model: Any) -> Settings:
    """Return the parameters that a recommendation must not change, with their current values.

    These are the user's parameters, and the built-in ones through which a recommendation could
    override the user's plug-ins, priorities, presets or partial start solutions.
    """
    defaults, user_parameters = scip.defaults(), get_user_parameters(model)
    patterns = set()
    for name in user_parameters:
        category = name.partition("/")[0]
        is_plugin = name not in defaults and category in _COMPETING_PARAMETERS
        if is_plugin or (category in _PRIORITY_SELECTED_CATEGORIES and _PRIORITY.fullmatch(name)):
            patterns.add(_COMPETING_PARAMETERS[category])
    if _count_partial_solutions(model):
        patterns.add(r"heuristics/completesol/\w+")
    # `setHeuristics(OFF)` does not change the heuristics that are off by default, which a
    # recommendation could enable. So a preset protects the switches of its whole category.
    protected_names: set[str] = set()
    for category, levels in scip.presets().items():
        if any(preset.items() <= user_parameters.items() for preset in levels.values()):
            protected_names.update(*levels.values())
            patterns.add(rf"{category}/\w+/(freq|maxrounds)")
    protected_names |= {name for p in patterns for name in defaults if re.fullmatch(p, name)}
    return {name: defaults[name] for name in sorted(protected_names)} | user_parameters


def count_search_customizations(model: Any) -> Settings:
    """Count what changes the search but shows in neither the model file nor the parameters.

    The keys are not SCIP parameters. Zero counts are omitted, so a plain model gives `{}`.
    """
    get_priority = _load_getter("SCIPvarGetBranchPriority")
    counts = {
        "start_solutions": model.getNSols() + _count_partial_solutions(model),
        "branching_priorities": sum(get_priority(v.ptr()) != 0 for v in model.getVars()),
        "event_handlers": _count_event_handlers(model) - _count_builtin_event_handlers(),
        "constraints_with_flags": sum(map(_has_custom_flags, model.getConss())),
    }
    return {f"user/{name}": count for name, count in counts.items() if count}


def _has_custom_flags(constraint: Any) -> bool:
    """Return whether a flag of `constraint` differs from its default.

    `dynamic` is ignored, since its default differs between `addCons` and `readProblem`.
    """
    return not (
        constraint.isInitial()
        and constraint.isSeparated()
        and constraint.isEnforced()
        and constraint.isPropagated()
        and not constraint.isRemovable()
        and not constraint.isModifiable()
    )


def _count_partial_solutions(model: Any) -> int:
    return _load_getter("SCIPgetNPartialSols")(_get_scip_pointer(model))


def _count_event_handlers(model: Any) -> int:
    return _load_getter("SCIPgetNEventhdlrs")(_get_scip_pointer(model))


@cache
def _count_builtin_event_handlers() -> int:
    return _count_event_handlers(pyscipopt.Model())


@cache
def _load_getter(name: str) -> Any:
    """Return a function `int name(void*)` of SCIP's C API, which PySCIPOpt does not wrap.

    Looking it up through the extension module finds the SCIP library that owns the model.
    """
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
    return prototype((name, ctypes.CDLL(pyscipopt.scip.__file__)))


def _get_scip_pointer(model: Any) -> int:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return get_pointer(model.to_ptr(give_ownership=False), b"scip")
