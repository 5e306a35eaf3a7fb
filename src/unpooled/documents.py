"""TOML files that people write by hand (studies, mappings, policies), parsed into frozen objects."""

import math
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails, to_jsonable_python

from unpooled.errors import Refusal, nearest, refuse_all

_EXPECTED = {
    "tuple": 'a list in square brackets, such as ["a", "b"]',
    "list": 'a list in square brackets, such as ["a", "b"]',
    "model": "a table: a line with its name in square brackets, and its keys below",
    "dict": "a table: a line with its name in square brackets, and its keys below",
    "string": "text in quotes",
    "path": "a path in quotes",
    "float": "a number",
    "int": "a whole number",
    "bool": "true or false",
    "date": "a date, such as 2030-12-31",
}
"""In TOML's words, by the first word of pydantic's name for a value of the wrong type."""
_CORRECT_OR_MOVE = "Correct it, or move it: a key belongs to the last [table] above it."


def _beside_document(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path()) / path.expanduser()).absolute()


NamedFile = Annotated[Path, AfterValidator(_beside_document)]
"""A path in a document, relative to the document's own folder."""


class Document(BaseModel):
    """A TOML table in which an unknown key is an error. Validators raise `ValueError` with the remedy."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if unknown := cls._unknown_keys(table):
            raise ValueError(" ".join(unknown.values()))
        return table

    @classmethod
    def _unknown_keys(cls, table: Any) -> dict[str, str]:
        """Each with a sentence that offers the right one."""
        known = [field.alias or name for name, field in cls.model_fields.items()]
        unknown = [key for key in table if key not in known] if isinstance(table, Mapping) else []
        return {key: f"Unknown key {key!r}. {nearest(str(key), known)}" for key in unknown}

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls.parse(read_toml(Path(path)), file=Path(path))

    @classmethod
    def parse(cls, table: Mapping[str, Any], *, file: Path | None = None, within: str = "") -> Self:
        """Check `table`, which is the one named `within` in `file`, and report all its faults at once."""

        def refusal(place: Iterable[int | str], cause: str, remedy: str) -> Refusal:
            key = ".".join(str(part) for part in (within, *place) if part != "")
            return Refusal(f"{key}: {cause}" if key else cause, remedy, file=file)

        unknown = cls._unknown_keys(table)
        problems = [refusal((), sentence, _CORRECT_OR_MOVE) for sentence in unknown.values()]
        rest = {key: table[key] for key in table if key not in unknown} if unknown else table
        try:
            parsed = cls.model_validate(rest, context={"folder": file.parent if file else Path()})
        except ValidationError as error:
            problems += [refusal(fault["loc"], *_explained(fault)) for fault in error.errors()]
        refuse_all(problems)
        return parsed


def _explained(fault: ErrorDetails) -> tuple[str, str]:
    """The cause and the remedy."""
    kind, _, how = fault["type"].partition("_")
    if kind == "missing":
        return "This is required.", "Add it."
    if fault["loc"] == ("format",):
        return "This release does not know that format.", "Install the release that the file was made with."
    if kind in _EXPECTED and how.endswith(("type", "parsing")):
        return f"This should be {_EXPECTED[kind]}.", "Correct the file."
    cause = fault["msg"].removeprefix("Value error, ")
    return cause if cause.endswith((".", "?")) else f"{cause}.", "Correct the file."


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Refusal(f"{error.strerror}.", "Check the path.", file=path) from None
    except UnicodeDecodeError:
        raise Refusal("This is not UTF-8 text.", "Save it as UTF-8.", file=path) from None
    except tomllib.TOMLDecodeError as error:
        remedy = (
            "Check that it is the right file. Put text in straight quotes and Windows paths in single ones, "
            "write true and false in lower case, and give each key once."
        )
        raise Refusal(f"This is not valid TOML: {error}.", remedy, file=path) from None


def plain(value: Any, *, files: Callable[[Path], str] = lambda path: path.name) -> Any:
    """`value` as JSON would hold it. A number that is not finite becomes None, and a path what `files` says."""
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True)
    elif hasattr(value, "tolist"):  # numpy's and pandas's arrays and numbers
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item, files=files) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, files=files) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return files(value) if isinstance(value, Path) else to_jsonable_python(value)
