"""Spaces in the .pcs format of ParamILS and SMAC, in either syntax, read by ConfigSpace."""

import dataclasses
import itertools
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from tracker.errors import InputError
from tracker.spaces.catalog import Catalog
from tracker.spaces.compiler import attach_clauses, build_grid, check_parameter_count, compile_space
from tracker.spaces.space import Space, Value, is_same_value

MAX_CASES = 10_000
_GRID_STEP_COUNT = 5
_MAX_ENUMERATED_INTEGERS = 8
# A linear range this many times wider than its default, such as [0, 2147483647], is treated as
# unbounded: its grid is scaled to the default.
_UNBOUNDED_RANGE_RATIO = 100
# "a in {x, y}", or a name, a relation and a value: "a == x".
_COMPARISON = r"[^\s&|]+(\s+in\s*\{[^{}]*\}|\s*(==|!=|<|>)\s*[^\s&|]+)"
_LINE = re.compile(
    # A blank line or a heading, a forbidden clause, or a parameter with its default and flags.
    r"(?i:conditionals:|forbidden:)?|\{.*\}|[^|]*\]\s*(i|l|il|li|log)?"
    # A condition: "child | comparison && comparison || comparison".
    rf"|[^\s|]+\s*\|\s*{_COMPARISON}(\s*(&&|\|\|)\s*{_COMPARISON})*"
)
_SMAC_PARAMETER = re.compile(r"[^\s|]+\s+(categorical|ordinal|integer|real)\b")
_PARAMILS_PARAMETER = re.compile(r"[^\s|{[]+\s*[{[]")

_Dnf = list[dict[int, frozenset[int]]]
"""A formula in disjunctive normal form. Each case maps parameter indices to value indices."""


def compile_pcs(text: str, catalog: Catalog | None) -> Space:
    """Return the space in the .pcs `text`, with each numeric range discretised to a grid."""
    config_space = _parse_pcs(text)
    comparisons = [
        comparison
        for rule in (*config_space.conditions, *config_space.forbidden_clauses)
        for comparison in _list_comparisons(rule)
    ]
    entries = {}
    for name, parameter in config_space.items():
        compared_values = [
            value
            for comparison in comparisons
            if _get_compared_name(comparison) == name
            for value in _list_compared_values(comparison)
        ]
        entries[catalog.resolve_name(name) if catalog else name] = _build_entry(
            parameter, compared_values
        )
    if len(entries) < len(config_space):
        raise InputError("it lists one parameter under two spellings; keep one.")
    space = compile_space({"parameters": entries}, catalog)
    cases = _RuleCompiler(config_space, space, catalog).iterate_forbidden_cases()
    clauses = (
        tuple((index, tuple(sorted(values))) for index, values in case.items()) for case in cases
    )
    return attach_clauses(space, clauses)


def _parse_pcs(text: str) -> Any:
    """Return the `ConfigSpace.ConfigurationSpace` in `text`."""
    lines = [" ".join(line.partition("#")[0].split()) for line in text.splitlines()]
    for line_number, line in enumerate(lines, 1):
        # ConfigSpace would silently skip such a line, or its end.
        if not _LINE.fullmatch(line):
            raise InputError(
                f"line {line_number}, {line[:80]!r}, is not a parameter, condition or forbidden "
                "clause; correct it, or start it with #."
            )
    check_parameter_count(sum("[" in line for line in lines))
    lines = list(map(_expand_set_memberships, lines))
    is_smac_syntax = _is_smac_syntax(lines)
    with warnings.catch_warnings(action="ignore"):  # both readers are deprecated
        try:
            from ConfigSpace.read_and_write import pcs, pcs_new
        except ModuleNotFoundError:
            raise InputError("reading it needs ConfigSpace. Run: pip install ConfigSpace") from None
        try:
            return (pcs_new if is_smac_syntax else pcs).read(lines)
        except Exception as error:  # the readers have no exception class of their own
            unparsed = str(error).removeprefix("Could not parse: ")
            subject = f"line {lines.index(unparsed) + 1}" if unparsed in lines else "it"
            raise InputError(f"ConfigSpace cannot read {subject}: {error}") from error


def _is_smac_syntax(lines: list[str]) -> bool:
    """Return whether the parameters are declared in SMAC's syntax and not in ParamILS's."""
    smac_line, paramils_line = (
        next((number for number, line in enumerate(lines, 1) if pattern.match(line)), None)
        for pattern in (_SMAC_PARAMETER, _PARAMILS_PARAMETER)
    )
    if smac_line and paramils_line:
        raise InputError(
            f"it mixes SMAC's syntax (line {smac_line}) with ParamILS's (line {paramils_line}). "
            "Give every parameter a type (categorical, ordinal, integer or real), or give none."
        )
    return smac_line is not None


def _expand_set_memberships(line: str) -> str:
    """Return `line` with `a in {x, y}` expanded to equalities if it has both && and ||.

    ConfigSpace misreads a set membership in such a line.
    """
    if "&&" not in line or "||" not in line:
        return line

    def expand_membership(comparison: str) -> list[str]:
        if match := re.fullmatch(r"\s*(\S+)\s+in\s*\{(.*)\}\s*", comparison):
            return [f"{match[1]} == {value}" for value in match[2].split(",")]
        return [comparison]

    child, _, condition = line.partition("|")
    disjuncts = [
        list(map(expand_membership, disjunct.split("&&"))) for disjunct in condition.split("||")
    ]
    _check_case_count(sum(math.prod(map(len, disjunct)) for disjunct in disjuncts))
    cases = (
        " && ".join(comparisons)
        for disjunct in disjuncts
        for comparisons in itertools.product(*disjunct)
    )
    return f"{child} | {' || '.join(cases)}"


def _build_entry(parameter: Any, compared_values: list[Any]) -> dict[str, Any]:
    """Return the TOML entry for a ConfigSpace `parameter`. A grid includes `compared_values`."""
    if hasattr(parameter, "choices"):
        return {"values": list(parameter.choices), "default": str(parameter.default_value)}
    if hasattr(parameter, "sequence"):
        default = str(parameter.default_value)
        return {"values": list(parameter.sequence), "default": default, "ordered": True}
    number_type = int if "Integer" in type(parameter).__name__ else float
    low, high, default_value = map(
        number_type, (parameter.lower, parameter.upper, parameter.default_value)
    )
    values: Iterable[Value]
    if number_type is int and high - low < _MAX_ENUMERATED_INTEGERS:
        values = range(int(low), int(high) + 1)
    elif not parameter.log and high - low > _UNBOUNDED_RANGE_RATIO * max(1, abs(default_value)):
        scale = default_value if default_value > 0 else 4
        values = [x for x in (low, 0, scale / 4, scale, scale * 4, scale * 16) if low <= x <= high]
    else:
        values = build_grid(low, high, _GRID_STEP_COUNT, parameter.log)
    grid_values = sorted(
        {number_type(value) for value in (*values, default_value, *compared_values)}
    )
    return {"values": grid_values, "default": default_value, "ordered": True}


def _list_comparisons(rule: Any) -> list[Any]:
    return rule.dlcs if hasattr(rule, "components") else [rule]


def _get_compared_name(comparison: Any) -> str:
    return (comparison.parent if hasattr(comparison, "parent") else comparison.hyperparameter).name


def _list_compared_values(comparison: Any) -> list[Any]:
    return list(comparison.values) if hasattr(comparison, "values") else [comparison.value]


def _check_case_count(count: int) -> None:
    if count > MAX_CASES:
        raise InputError(f"a condition has over {MAX_CASES:,} cases; use fewer alternatives.")


def _conjoin_operands(operands: Iterable[_Dnf]) -> _Dnf:
    """Return the conjunction of `operands`, without unsatisfiable cases."""
    cases: _Dnf = [{}]
    for operand in operands:
        _check_case_count(len(cases) * len(operand))
        merged = (
            case | {index: values & case.get(index, values) for index, values in other.items()}
            for case in cases
            for other in operand
        )
        cases = [case for case in merged if all(case.values())]
    return cases


@dataclasses.dataclass(frozen=True)
class _RuleCompiler:
    """Converts ConfigSpace's conditions and forbidden clauses to disjunctive normal form.

    Every comparison of an inactive parameter is false.
    """

    config_space: Any
    space: Space
    catalog: Catalog | None

    def iterate_forbidden_cases(self) -> Iterator[dict[int, frozenset[int]]]:
        """Yield the cases of each forbidden clause, and of each inactive non-default parameter."""
        for index, name in enumerate(self.config_space):
            non_default_indices = frozenset(
                self.space.get_other_value_indices(index, [self.space.default[index]])
            )
            yield from _conjoin_operands(
                [[{index: non_default_indices}], self.compile_activity(name, False)]
            )
        for rule in self.config_space.forbidden_clauses:
            yield from self.compile_rule(rule, True)

    def compile_activity(self, name: str, truth_value: bool) -> _Dnf:
        """Return the cases in which the parameter `name` is active, or inactive for False."""
        conditions = self.config_space.parent_conditions_of[name]
        return self._combine_operands(
            [self.compile_rule(rule, truth_value) for rule in conditions], truth_value
        )

    def compile_rule(self, rule: Any, truth_value: bool) -> _Dnf:
        """Return the cases in which `rule` evaluates to `truth_value`."""
        if hasattr(rule, "components"):
            operands = [self.compile_rule(operand, truth_value) for operand in rule.components]
            # By De Morgan's laws, negation swaps conjunction and disjunction.
            return self._combine_operands(operands, truth_value == ("And" in type(rule).__name__))
        index = list(self.config_space).index(_get_compared_name(rule))
        matching_indices = self._list_matching_indices(rule, index)
        value_indices = frozenset(
            matching_indices
            if truth_value
            else self.space.get_other_value_indices(index, matching_indices)
        )
        return self._combine_operands(
            [
                [{index: value_indices}],
                self.compile_activity(_get_compared_name(rule), truth_value),
            ],
            truth_value,
        )

    @staticmethod
    def _combine_operands(operands: list[_Dnf], is_conjunction: bool) -> _Dnf:
        return (
            _conjoin_operands(operands)
            if is_conjunction
            else [case for operand in operands for case in operand]
        )

    def _list_matching_indices(self, comparison: Any, index: int) -> Iterable[int]:
        """Return the indices of the values of parameter `index` that satisfy `comparison`."""
        parameter, name = self.space.parameters[index], self.space.parameters[index].name
        compared_values = [
            v if isinstance(v, str) else float(v) for v in _list_compared_values(comparison)
        ]
        native_values = [
            self.catalog.convert_settings({name: v})[name] if self.catalog else v
            for v in compared_values
        ]
        equal_indices = [
            i
            for i, v in enumerate(parameter.values)
            if any(is_same_value(v, t) for t in native_values)
        ]
        # Only ordered parameters can be compared, and the threshold is among their values.
        match type(comparison).__name__:
            case "LessThanCondition":
                return range(equal_indices[0])
            case "GreaterThanCondition":
                return range(equal_indices[0] + 1, len(parameter.values))
            case "NotEqualsCondition":
                return self.space.get_other_value_indices(index, equal_indices)
        return equal_indices
