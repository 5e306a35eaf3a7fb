"""The commands of a real consortium."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, confirm

import unpooled
from unpooled.cli.options import Force, MappingFile, OutFolder, StudyFile
from unpooled.cli.terminal import say, show_result, showing_progress
from unpooled.errors import Refusal

if TYPE_CHECKING:
    from unpooled.site.deployed.sheet import Sheet

HomeFolder = Annotated[
    Path | None,
    Option(
        "--home",
        metavar="DIR",
        help="The folder of this party's key, policy and ledger. By default $UNPOOLED_HOME, or ~/.unpooled.",
    ),
]
SiteData = Annotated[
    list[Path] | None, Option("--data", metavar="FILE", help="This site's data. Repeat for several files.")
]
SheetFile = Annotated[
    Path | None, Option("--sheet", metavar="FILE.html", help="Also write the sheet, to print.")
]


def keygen(
    name: Annotated[str, Argument(metavar="NAME", help="This party's short name in studies.")],
    institution: Annotated[str | None, Option(metavar="TEXT", help="The institution's full name.")] = None,
    no_data: Annotated[bool, Option("--no-data", help="This party only leads or fills a role.")] = False,
    home: HomeFolder = None,
) -> None:
    """Make this party's key, and print its entry for the study file.

    A key that exists is kept, and its entry printed again. Only the entry goes to standard output.
    """
    entry = unpooled.keygen(name, institution=institution, data=not no_data, home=home)
    say(repr(entry))
    say(
        f"Send the entry above to the lead, and confirm its fingerprint by phone: {entry.fingerprint}",
        error=True,
    )
    say(f"The private key stays in {entry.home}, beside this site's policy.toml.", error=True)


def check(
    study: StudyFile,
    data: SiteData = None,
    mapping: MappingFile = None,
    sheet: SheetFile = None,
    home: HomeFolder = None,
    force: Force = False,
) -> None:
    """Check data against a study, and show what would leave the site.

    Works offline, and lists every problem at once.
    """
    with showing_progress():
        shown = unpooled.check(study, *data or (), mapping=mapping, sheet=sheet, force=force, home=home)
    say(repr(shown))
    say(f"\nNo problems found. Nothing has left this machine.{f' Sheet: {sheet}' if sheet else ''}")
    if shown.lacking:
        say(f"An approval will need: {' '.join(f'--allow {point}' for point in shown.lacking)}")
    if shown.undecided:
        say(f"Its approver should also decide on: {', '.join(shown.undecided)}")


def approve(
    study: StudyFile,
    data: SiteData = None,
    approver: Annotated[str, Option(metavar="NAME", help="Who approves. Required.")] = "",
    allow: Annotated[
        list[str] | None, Option(metavar="POINT", help="A point on the sheet to allow. Repeat for several.")
    ] = None,
    mapping: MappingFile = None,
    sheet: SheetFile = None,
    veto: Annotated[bool, Option("--veto", help="Take part, but do not consent to publication.")] = False,
    yes: Annotated[bool, Option("--yes", help="In a terminal, do not ask to confirm.")] = False,
    revoke: Annotated[bool, Option("--revoke", help="Take the approval back, and end any run.")] = False,
    home: HomeFolder = None,
    force: Force = False,
) -> None:
    """Show the sheet, and record this site's approval of one run."""
    if revoke:
        told = unpooled.revoke(study, approver=approver or None, home=home).others_told
        others = (
            "The other parties are being told." if told else "No other party has been told, so tell the lead."
        )
        say(f"Revoked. Nothing more will be sent. {others}")
        return

    def review(shown: "Sheet") -> None:
        say(f"{shown!r}\n")
        if sys.stdin.isatty() and not (yes or shown.lacking):
            confirm(f"Record that {approver} approves this?", abort=True)

    approved = unpooled.approve(
        study,
        *data or (),
        approver=approver,
        allow=allow or (),
        veto=veto,
        mapping=mapping,
        sheet=sheet,
        force=force,
        home=home,
        review=review,
    )
    if approved.undecided:
        say(f"Not allowed: {', '.join(approved.undecided)}. The sheet says what follows from that.")
    say(f"Approved by {approver}. The sheet to print and sign: {sheet or approved.file}")
    say(f"Take part with: unpooled run {study}{f' --home {home}' if home else ''}")


def run(
    study: StudyFile,
    out: OutFolder = Path("result"),
    data: SiteData = None,
    mapping: MappingFile = None,
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0, help="Pause if one wait lasts longer. By default, never."),
    ] = None,
    home: HomeFolder = None,
    force: Force = False,
) -> None:
    """Take part in an approved study, or resume it.

    The data is by default that which was approved. Parties may start in any order.
    """
    with _until_interrupted("Paused. Run the same command to resume.", status=130):
        result = unpooled.run(
            study, *data or (), out=out, mapping=mapping, force=force, timeout=timeout, home=home, tell=_log
        )
    if result is None:
        say("Finished. This party only fills a role, so it gets no result.")
    else:
        show_result(result, out)


def status(study: StudyFile, home: HomeFolder = None) -> None:
    """Show this site's approval, and how each party stands."""
    say(repr(unpooled.status(study, home=home)))


def hub(
    study: StudyFile,
    listen: Annotated[str, Option(metavar="ADDRESS", help="Give 0.0.0.0 to face a network.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(metavar="N", help="If not that of the study's tls:// address.")
    ] = None,
    websocket_port: Annotated[
        int | None, Option(metavar="N", help="If not that of the study's wss:// address.")
    ] = None,
    certificate: Annotated[Path | None, Option(metavar="FILE", help="The institution's, as PEM.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="That certificate's private key.")] = None,
    storage: Annotated[float, Option(metavar="GB", help="The most that all parties may store.")] = 100,
    abandon_days: Annotated[float, Option(metavar="N", help="Delete a run that is silent so long.")] = 14,
    folder: Annotated[Path | None, Option(metavar="DIR", help="Where the hub keeps its files.")] = None,
    prepare: Annotated[
        bool, Option("--prepare", help="Only make --folder, to copy to another machine.")
    ] = False,
    home: HomeFolder = None,
) -> None:
    """Run the server that forwards a study's sealed messages."""
    if prepare:
        if folder is None:
            raise Refusal("--prepare needs a folder to make.", "Add --folder DIR.")
        unpooled.prepare_hub(study, folder, home=home)
        say(
            f"Copy {folder} and the study to the hub's machine. There, run `unpooled hub` with the same --folder."
        )
        return
    with (
        _until_interrupted("The hub has stopped. Runs resume when it is started again.", status=0),
        unpooled.hub(
            study,
            folder=folder,
            home=home,
            tell=_log,
            listen=listen,
            port=port,
            websocket_port=websocket_port,
            certificate=certificate,
            key=key,
            storage_gb=storage,
            abandon_days=abandon_days,
        ) as running,
    ):
        _log(f"{running!r} Stop it with Ctrl-C.")
        running.wait()


def _log(line: str) -> None:
    say(f"{time.strftime('%H:%M:%S')} {line}", error=True)


@contextmanager
def _until_interrupted(parting: str, *, status: int) -> Iterator[None]:
    """A service manager's SIGTERM is taken as Ctrl-C is."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        _log(parting)
        raise Exit(status) from None
    finally:
        signal.signal(signal.SIGTERM, before)
