"""A real consortium on this machine: a hub on 127.0.0.1, and for each party a key, an approval and a process."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from unpooled.api import deploy
from unpooled.api.approval import approve
from unpooled.api.keygen import keygen
from unpooled.errors import Refusal
from unpooled.files import as_file_name
from unpooled.network.tether import tethered
from unpooled.report.result import Result
from unpooled.secure.disclosure import Point
from unpooled.site.deployed.hub import Hub, free_port

LEAD = "lead"


@dataclass(frozen=True)
class Loopback:
    study: Path
    parties: Mapping[str, Path | None]
    """Each party's data, if it holds any."""

    @classmethod
    def form(
        cls,
        study: Path,
        sites: Mapping[str, Path],
        *,
        helpers: Sequence[str] = (),
        roles: Mapping[str, Any] | None = None,
        urls: Sequence[str] = (),
    ) -> Self:
        """Make every party's key, and add the parties to the study file. The lead holds no data unless a site."""
        parties: dict[str, Path | None] = {**dict.fromkeys([LEAD, *helpers]), **sites}
        consortium = cls(study, parties)
        hub = {"url": list(urls) if urls else f"tls://127.0.0.1:{free_port()}"}
        tables = [tomli_w.dumps({"hub": hub, "roles": {"lead": LEAD, **(roles or {})}})]
        for name, data in parties.items():
            home = consortium.home(name)
            tables.append(repr(keygen(name, institution=f"Synthetic {name}", data=bool(data), home=home)))
        with study.open("a", encoding="utf-8") as file:
            file.write("\n" + "\n".join(tables))
        return consortium

    def home(self, party: str) -> Path:
        return self.study.parent / "parties" / as_file_name(party) / "home"

    def out(self, party: str) -> Path:
        return self.study.parent / "result" if party == LEAD else self.home(party).with_name("result")

    def approve(self, *parties: str) -> None:
        """At these parties or else at all, allowing whatever the study asks for."""
        everything = [point.value for point in Point]
        for party in parties or self.parties:
            data = filter(None, [self.parties[party]])
            approve(self.study, *data, approver="Demonstration", allow=everything, home=self.home(party))

    def hub(self, **options: Any) -> Hub:
        return deploy.hub(self.study, home=self.home(LEAD), tell=lambda line: None, **options)

    def command(self, party: str) -> list[str]:
        arguments = ["run", self.study, "--home", self.home(party), "--out", self.out(party)]
        return [sys.executable, "-m", "unpooled", *map(str, arguments)]

    def run(self) -> Result:
        """Run each party in a process of its own, while a hub is up. Returns the lead's result."""
        # The parties share this machine's cores, and a site's proxy does not lead back to it.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "no_proxy": "127.0.0.1"}
        with ExitStack() as stack:
            running = {}
            for party in self.parties:
                log = stack.enter_context(self._log(party).open("wb"))
                options = {"env": environment, "stdout": log, "stderr": subprocess.STDOUT}
                running[party] = stack.enter_context(tethered(self.command(party), **options))
            while running := {party: each for party, each in running.items() if each.poll() != 0}:
                for party in (party for party, process in running.items() if process.returncode):
                    last = self._log(party).read_text(errors="replace").strip().rpartition("\n")[2]
                    raise Refusal(f"The process of {party!r} failed:", last)
                time.sleep(0.02)
        return Result.load(self.out(LEAD))

    def _log(self, party: str) -> Path:
        return self.home(party).with_name("run.log")
