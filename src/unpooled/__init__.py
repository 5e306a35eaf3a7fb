"""The result of a pooled analysis, without pooling patient data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unpooled.version import __version__ as __version__

if TYPE_CHECKING:
    from unpooled.api.analyse import load as load
    from unpooled.api.analyse import pooled as pooled
    from unpooled.api.analyse import project as project
    from unpooled.api.analyse import simulate as simulate
    from unpooled.api.approval import approve as approve
    from unpooled.api.approval import check as check
    from unpooled.api.audit import audit as audit
    from unpooled.api.demo import demo as demo
    from unpooled.api.deploy import hub as hub
    from unpooled.api.deploy import prepare_hub as prepare_hub
    from unpooled.api.deploy import revoke as revoke
    from unpooled.api.deploy import run as run
    from unpooled.api.deploy import status as status
    from unpooled.api.init import init as init
    from unpooled.api.keygen import keygen as keygen
    from unpooled.api.pseudobulk import pseudobulk as pseudobulk
    from unpooled.api.release import release as release
    from unpooled.api.utility import utility as utility
    from unpooled.errors import Refusal as Refusal
    from unpooled.report.result import Result as Result

# Imported on first use, so that `--help` loads no numerical library.
_HOMES = {
    "Refusal": "errors",
    "Result": "report.result",
    "approve": "api.approval",
    "audit": "api.audit",
    "check": "api.approval",
    "demo": "api.demo",
    "hub": "api.deploy",
    "init": "api.init",
    "keygen": "api.keygen",
    "load": "api.analyse",
    "pooled": "api.analyse",
    "prepare_hub": "api.deploy",
    "project": "api.analyse",
    "pseudobulk": "api.pseudobulk",
    "release": "api.release",
    "revoke": "api.deploy",
    "run": "api.deploy",
    "simulate": "api.analyse",
    "status": "api.deploy",
    "utility": "api.utility",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
