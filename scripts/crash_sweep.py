"""Kill a site, a seat, the lead and the broker with SIGKILL at each step of each analysis, and resume.

Every run must end in the result of `simulate`, with one message for each step, and no journal left behind.
A study such as `programs+gate` has a [publication] table, and is killed at the steps of the gate. Real sites hold
out other people than a rehearsal does, so it must end in the result and the votes of a run in which nobody died.

    python scripts/crash_sweep.py [STUDY ...] [--sample N] [--only-broker]
"""

import argparse
import hashlib
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import unpooled
from unpooled import analyses
from unpooled.api.arguments import read
from unpooled.api.loopback import LEAD, Loopback
from unpooled.network.broker.mailbox import HubMailbox
from unpooled.network.journal import Journalled
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.run import run
from unpooled.site.study import Study

STUDIES = [name + gate for gate in ("", "+gate") for name in analyses.NAMES]
GATE = "\n[publication]\nmax_auc = 0.8  # lax, so that small cohorts can come to a vote\n"
BROKER = "the broker"
SENDING = ("before the journal has it", "before it is sent", "once it is sent")
RECEIVING = "once it is received"


class Crash(NamedTuple):
    victim: str
    step: str
    moment: str


def party(consortium, name, crash, server_pid, results):
    """One party's process, with traps laid at the mailbox's doors."""
    log = (consortium.study.parent / f"{name}.sent").open("a", buffering=1)
    seen = {}

    def trap(step, moment):
        first = (step, moment) not in seen
        seen[step, moment] = None
        if first and crash and (crash.step, crash.moment) == (step, moment):
            (consortium.study.parent / "sprung").touch()
            os.kill(server_pid if crash.victim == BROKER else os.getpid(), signal.SIGKILL)

    post, fetch, send, store = Journalled.post, Journalled.fetch, HubMailbox.post, HubMailbox._store

    async def trapped_post(self, step, parcels):
        trap(step, SENDING[0])
        await post(self, step, parcels)

    async def trapped_send(self, step, parcels):
        trap(step, SENDING[1])
        await send(self, step, parcels)
        if crash and crash.step == step:
            await self.flush()
        trap(step, SENDING[2])

    async def trapped_fetch(self, step, sender, verify):
        message = await fetch(self, step, sender, verify)
        trap(step, RECEIVING)
        return message

    async def logged_store(self, subject, payload):
        log.write(f"{subject} {hashlib.sha256(payload).hexdigest()}\n")
        await store(self, subject, payload)

    Journalled.post, Journalled.fetch = trapped_post, trapped_fetch
    HubMailbox.post, HubMailbox._store = trapped_send, logged_store
    study, home = Study.load(consortium.study), Home.at(consortium.home(name))
    data = consortium.parties[name]
    result = run(study, home, lambda _: read(study, data, None), None, tell=lambda line: None, timeout=120)
    results[name] = result, list(seen)


def run_once(consortium, hub, crash, context, results):
    """Returns each party's result and the places where it could have been killed."""
    folder = consortium.study.parent
    (folder / "sprung").unlink(missing_ok=True)
    results.clear()
    consortium.approve()
    server_pid, running = int((hub.folder / "server.pid").read_text()), {}

    def start(name, crash):
        process = context.Process(
            target=party, args=(consortium, name, crash, server_pid, results), daemon=True
        )
        process.start()
        running[process.sentinel] = name, process

    for name in consortium.parties:
        traps = crash and name == (LEAD if crash.victim == BROKER else crash.victim)
        start(name, crash if traps else None)
    while running:
        name, process = running.pop(wait(running)[0])
        process.join()
        if process.exitcode == -signal.SIGKILL:
            start(name, None)
        elif process.exitcode:
            raise SystemExit(f"{name} failed after {crash}")
    assert not crash or (folder / "sprung").exists(), f"never reached {crash}"
    return dict(results)


def votes(result):
    """Whether each site consented, if it came to a vote."""
    if result.run.signatures is None:
        return None
    return {site: vote != "veto" for site, vote in result.run.signatures.votes.items()}


def check(consortium, analysis, expected, finished):
    lead, _ = finished[LEAD]
    assert votes(lead) == votes(expected), "the votes differ"
    if votes(lead):
        unpooled.release(lead, study=consortium.study)  # which checks every signature
    for name, (result, _) in finished.items():
        assert analysis.compare(expected.shared, result.shared).equal, f"{name} has another result"
        sent = set((consortium.study.parent / f"{name}.sent").read_text().splitlines())
        assert len({line.split()[0] for line in sent}) == len(sent), f"{name} sent two messages for a step"
        ledger = map(json.loads, (consortium.home(name) / "ledger.jsonl").read_text().splitlines())
        steps = Counter((entry["run"], entry["step"]) for entry in ledger if entry["event"] == "sent")
        assert set(steps.values()) == {1}, f"{name} recorded a step twice"
        assert not list(consortium.home(name).glob("journals/*.sqlite*")), f"{name} left its journal"


def crashes(victim, places):
    """One crash for each step, with the moments of sending taken in turn."""
    turn = itertools.count()
    for step in dict.fromkeys(step for step, _ in places):
        moments = [moment for moment in SENDING if (step, moment) in places] or [RECEIVING]
        yield Crash(victim, step, moments[next(turn) % len(moments)])


def sweep(name, folder, sample, only_broker, context, results):
    analysis, gated = analyses.named(name.removesuffix("+gate")), name.endswith("+gate")
    made, study = analysis.demo(folder), folder / "study.toml"
    study.write_text(f'name = "Synthetic {name}"\n{made.table}{GATE * gated}', encoding="utf-8")
    simulated = None if gated else unpooled.simulate(study, made.sites)
    seat, *_, site = sites = sorted(made.sites)
    consortium = Loopback.form(study, made.sites, roles={"committee": sites[:3], "seats": [*sites[:2], LEAD]})
    with consortium.hub() as hub:
        calm = run_once(consortium, hub, None, context, results)
        expected = simulated or calm[LEAD][0]
        check(consortium, analysis, expected, calm)
        if gated and not votes(expected):
            print(f"{name}: the audit blocks this draw, so no vote is swept")
        for victim in [BROKER] if only_broker else [site, seat, LEAD, BROKER]:
            _, places = calm[LEAD if victim == BROKER else victim]
            every = [each for each in crashes(victim, places) if not gated or "publication" in each.step]
            chosen = random.Random(name + victim).sample(every, min(sample, len(every))) if sample else every
            print(f"{name}: killing {victim} at {len(chosen)} of {len(every)} steps")
            for crash in chosen:
                start = time.monotonic()
                check(consortium, analysis, expected, run_once(consortium, hub, crash, context, results))
                print(f"ok  {crash.step}, {crash.moment} ({time.monotonic() - start:.1f} s)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", default=STUDIES, help=", ".join(STUDIES))
    parser.add_argument("--sample", type=int, metavar="N", help="only so many steps for each victim")
    parser.add_argument("--only-broker", action="store_true", help="kill no party")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    context = multiprocessing.get_context("forkserver")  # a fresh process costs no imports
    context.set_forkserver_preload(
        ["unpooled.api.loopback", *(f"unpooled.analyses.{name}" for name in analyses.NAMES)]
    )
    with context.Manager() as manager:
        for name in arguments.studies:
            with tempfile.TemporaryDirectory() as folder:
                sweep(name, Path(folder), arguments.sample, arguments.only_broker, context, manager.dict())


if __name__ == "__main__":
    main()
