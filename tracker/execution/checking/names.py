"""The user's names of an instance's variables and constraints, for messages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tracker.errors import InputError
from tracker.instances.builder import INFINITY, FormatError
from tracker.instances.files import get_model_suffixes, read_text_chunks
from tracker.instances.stored import StoredInstance


@dataclass(frozen=True)
class Names:
    """Names are read on first use. Where there is none, a description has the 0-based index."""

    instance: StoredInstance | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The user's names by those in the file, for a file that a modelling library wrote."""

    def describe_variable(self, column: int) -> str:
        return self._describe_entry("variable", self._variable_names, column)

    def describe_row(self, index: int) -> str:
        return self._describe_entry("row", self._constraint_names[0], index)

    def describe_indicator(self, index: int) -> str:
        return self._describe_entry("indicator constraint", self._constraint_names[1], index)

    def describe_quadratic_row(self, index: int) -> str:
        return self._describe_entry("quadratic constraint", self._constraint_names[2], index)

    def _describe_entry(self, kind: str, names: list[str], index: int) -> str:
        if index < len(names) and names[index]:
            return f"{kind} {self.aliases.get(names[index], names[index])!r}"
        return f"{kind} {index}"

    @cached_property
    def _variable_names(self) -> list[str]:
        return self.instance.load_variable_names() if self.instance else []

    @cached_property
    def _constraint_names(self) -> tuple[list[str], list[str], list[str]]:
        """Of the linear, indicator and quadratic rows. Only the original file has them."""
        from tracker.instances.lp import parse_lp
        from tracker.instances.mps import parse_mps

        # A cluster node receives the arrays alone.
        path = next(self.instance.directory.glob("original.*"), None) if self.instance else None
        if path is None:
            return [], [], []
        parse = parse_lp if get_model_suffixes(path).startswith(".lp") else parse_mps
        try:
            builder = parse(b"".join(read_text_chunks(path)))
        except FormatError, InputError:  # registered by a release with a more lenient parser
            return [], [], []
        names = [name.decode(errors="backslashreplace") for name in builder.row_names]
        # A `Problem` omits a free row, and has a ranged indicator or quadratic row twice.
        side_counts = [
            1 if lower == upper else (lower > -INFINITY) + (upper < INFINITY)
            for lower, upper in zip(builder.row_lower, builder.row_upper, strict=True)
        ]
        quadratic = [i for i, pairs in builder.products.items() if _has_nonzero_product(pairs)]
        special = {*builder.indicators, *quadratic}
        return (
            [name for i, name in enumerate(names) if side_counts[i] and i not in special],
            [names[i] for i in builder.indicators for _ in range(side_counts[i])],
            [names[i] for i in quadratic for _ in range(side_counts[i])],
        )


def _has_nonzero_product(pairs: list[tuple[int, int, float]]) -> bool:
    totals: dict[frozenset[int], float] = {}
    for first, second, coefficient in pairs:
        pair = frozenset((first, second))
        totals[pair] = totals.get(pair, 0) + coefficient
    return any(totals.values())
