"""Formatting helpers for messages."""

from collections.abc import Sequence


def format_count(number: int, noun: str) -> str:
    """Return `number` and `noun`, such as "1 run" or "1,200 runs"."""
    suffix = "" if number == 1 else "s"
    return f"{number:,} {noun}{suffix}"


def list_examples(names: Sequence[str], limit: int = 5) -> str:
    """Return the first `limit` of `names`, comma-separated, and the number of omitted names."""
    suffix = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix
