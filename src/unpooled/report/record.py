"""How a result came about. It is stored in `result.json`, under `run`."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from unpooled.network.endpoint import Traffic
from unpooled.secure.disclosure import Disclosure
from unpooled.secure.roles import Roles
from unpooled.version import SOFTWARE

Mode = Literal["pooled", "simulated", "deployed"]


class Opening(BaseModel):
    name: str
    what: str
    operation: str
    readers: str
    at_most: int
    times: int

    @classmethod
    def of(cls, disclosure: Disclosure, times: int) -> Self:
        return cls(
            name=disclosure.name,
            what=disclosure.what,
            operation=disclosure.operation,
            readers=str(disclosure.readers),
            at_most=disclosure.times,
            times=times,
        )


class Signatures(BaseModel):
    """What `release` checks. Keys are written as in a study file, and Ed25519 signatures in hexadecimal."""

    run: str
    keys: dict[str, str]
    votes: dict[str, str]
    """Each site's signature, or "veto"."""
    in_advance: bool
    """Whether the sites signed before the fit, for what the study's fixed rules would give."""
    seal: str
    """The lead's signature on the whole result."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    study: str
    study_hash: str
    analysis: str
    settings: dict[str, Any]
    software: str = SOFTWARE
    mode: Mode
    finished: datetime
    party: str
    """Whose view the shared findings are."""
    roles: Roles
    points: list[str]
    """What the sites allowed or, after a rehearsal, would have to allow."""
    disclosures: list[Opening]
    traffic: dict[str, Traffic]
    signatures: Signatures | None = None
    """In the lead's result, if there is something to release."""
