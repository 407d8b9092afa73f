"""The callback through which a job reports its progress."""


class Progress:
    """Ignores every report. Subclass it to display or log them, as the command line does."""

    def note(self, text: str) -> None:
        """Receive a message that should remain visible, such as a warning."""

    def advance(self, done: float, total: float, text: str) -> None:
        """Receive that `done` of `total` units are complete. `text` describes the current step."""
