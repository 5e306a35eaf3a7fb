"""The verbs that reach a hub. `home` is the folder of a party's key, policy and ledger."""

import time
from collections.abc import Callable
from pathlib import Path

from unpooled.api.arguments import read
from unpooled.network.mailbox import Paused
from unpooled.readers.mapping import MappingLike
from unpooled.readers.records import Records
from unpooled.readers.source import Data, sources_of
from unpooled.report.result import Result
from unpooled.site.deployed import hub as hubs
from unpooled.site.deployed import revocation
from unpooled.site.deployed import run as runs
from unpooled.site.deployed import status as statuses
from unpooled.site.deployed.home import Folder, Home
from unpooled.site.deployed.ledger import Approval
from unpooled.site.study import Study, StudyLike


def _print(line: str) -> None:
    print(time.strftime("%H:%M:%S"), line, flush=True)


def revoke(study: StudyLike, *, approver: str | None = None, home: Folder = None) -> revocation.Revocation:
    """Take back this site's approval. Nothing more is sent, and a run that is under way ends for everyone."""
    return revocation.revoke(Study.load(study), Home.at(home), approver)


def run(
    study: StudyLike,
    *data: Data,
    out: Path | str = "result",
    mapping: MappingLike = None,
    force: bool = False,
    timeout: float | None = None,
    home: Folder = None,
    tell: Callable[[str], None] = _print,
) -> Result | None:
    """Take part in the study, or resume. A party that only fills a role gets no result.

    The data and mapping are by default those that were approved. A wait of more than `timeout` seconds pauses
    the run. `tell` is given each line of progress.
    """
    study = Study.load(study)

    def approved_data(approved: Approval) -> Records:
        sources = sources_of(list(data)) if data else approved.files
        if sources is None:
            raise Paused("The data was approved from memory, not from a file.", "Pass it again.")
        for source in sources:
            if isinstance(source, Path | str) and not Path(source).exists():
                raise Paused("There is no such file.", "Put it back, or name it with --data.", file=source)
        return read(study, sources, approved.mapping if mapping is None else mapping)

    return runs.run(study, Home.at(home), approved_data, Path(out), force=force, tell=tell, timeout=timeout)


def status(study: StudyLike, *, home: Folder = None) -> statuses.Status:
    """This site's approval and ledger, and how each party stands in the run."""
    return statuses.status(Study.load(study), Home.at(home))


def hub(
    study: StudyLike,
    *,
    folder: Folder = None,
    home: Folder = None,
    tell: Callable[[str], None] = _print,
    **options: object,
) -> hubs.Hub:
    """Start the study's hub in the background. Use it in a `with` block, or call its `stop`.

    The options are `listen`, `port`, `websocket_port`, `certificate`, `key`, `storage_gb` and `abandon_days`.
    """
    study, at = Study.load(study), Home.at(home)
    where = Path(folder) if folder else hubs.default_folder(study, at)
    return hubs.Hub(study, at, where, hubs.HubOptions.parse(options), tell)


def prepare_hub(study: StudyLike, folder: Path | str, *, home: Folder = None) -> None:
    """As the lead, make the folder from which another machine can run the hub."""
    hubs.prepare(Study.load(study), Home.at(home), Path(folder))
