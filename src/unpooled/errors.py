"""The errors that users are meant to see."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class Refusal(Exception):
    """Work that cannot go on: the file, the cause and the remedy. Its text never leaves the site."""

    def __init__(self, cause: str, remedy: str, *, file: object = None) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy, self.file = cause, remedy, file

    def __str__(self) -> str:
        where = "" if self.file is None else f"{self.file}: "
        return f"{where}{self.cause} {self.remedy}"


class SharedRefusal(Refusal):
    """A refusal worded only from the study and from what every party may know, so others may be told it."""


class Refusals(Refusal):
    """Several problems found in one pass, so that a user can fix them all at once."""

    def __init__(self, problems: Sequence[Refusal]) -> None:
        super().__init__(f"{len(problems)} problems.", "Fix each and try again.")
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n".join([self.cause, *(f"- {problem}" for problem in self.problems)])


@contextmanager
def noting(problems: list[Refusal]) -> Iterator[None]:
    """Add a refusal to `problems` and go on, so that one pass finds them all."""
    try:
        yield
    except Refusal as problem:
        problems.append(problem)


def refuse_all(problems: Iterable[Refusal]) -> None:
    """Raise every problem at once, if there are any."""
    flat = [one for problem in problems for one in getattr(problem, "problems", [problem])]
    if flat:
        raise flat[0] if len(flat) == 1 else Refusals(flat)


def nearest(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the known names closest to a misspelt one, or else the first few."""
    spelling = {str(each).casefold(): str(each) for each in known}
    if close := get_close_matches(name.casefold(), spelling, n=3, cutoff=0.6):
        return f"Did you mean {' or '.join(repr(spelling[each]) for each in close)}?"
    shown = ", ".join(repr(each) for each in list(spelling.values())[:12]) or "none"
    return f"There are: {shown}{', ...' if len(spelling) > 12 else '.'}"
