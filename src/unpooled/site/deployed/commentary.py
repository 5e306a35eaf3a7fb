"""What a running party tells its user: each step once, and whom it waits for whenever that changes."""

from collections.abc import Callable

from unpooled.network.mailbox import Paused
from unpooled.site.study import Study


class Commentary:
    def __init__(self, study: Study, tell: Callable[[str], None], timeout: float | None) -> None:
        """A single wait of more than `timeout` seconds pauses the run."""
        self.tell, self._timeout = tell, timeout
        self._names = {disclosure.name for disclosure in study.disclosures}
        self._told: set[str] = set()
        self._last_line = ""

    def at(self, step: str) -> None:
        for name in self._names.intersection(step.split(".")[:2]) - self._told:
            self._told.add(name)
            self.tell(f"Step {len(self._told)} of at most {len(self._names)}: {name}")

    def waiting(self, seconds: float, line: str) -> None:
        if line and line != self._last_line:
            self._last_line = line
            self.tell(line)
        if self._timeout is not None and seconds > self._timeout:
            cause = f"Gave up after {self._timeout:g} seconds. {line or 'Nothing came'}."
            raise Paused(cause, "Run again to resume.")
