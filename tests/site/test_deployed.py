"""Whole runs through a real broker on 127.0.0.1."""

import asyncio
import resource
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from consortia import (
    edited,
    expected_curve,
    form,
    journals,
    ledger,
    patients,
    run_all,
    running,
    take_part,
    until,
)

import unpooled
from unpooled import Refusal
from unpooled.analyses.survival.settings import SurvivalSettings
from unpooled.errors import SharedRefusal
from unpooled.network import background
from unpooled.network.background import Background
from unpooled.network.broker import board, session
from unpooled.network.broker.connection import Connection
from unpooled.network.mailbox import Paused
from unpooled.secure.disclosure import Point
from unpooled.site.deployed import mandate, participant, presence

pytestmark = pytest.mark.usefixtures("nats_server")
OTHERS = ("lead", "east", "north")
OTHER_SITES = ("east", "north", "south")


@pytest.fixture
def consortium(tmp_path):
    consortium = form(tmp_path)
    consortium.approve()
    return consortium


@pytest.fixture
def hub(consortium):
    with consortium.hub() as hub:
        yield hub


def mail_on(hub):
    async def count():
        connection = Connection(hub.route, hub.identity)
        streams = (await connection.ask("$JS.API.STREAM.LIST"))["streams"]
        await connection.close()
        return sum(each["state"]["messages"] for each in streams if each["config"]["name"] != "board")

    with Background() as loop:
        return loop.call(count())


def has_sent(consortium, party, step=""):
    return any(entry["event"] == "sent" and step in entry["step"] for entry in ledger(consortium, party))


def failing_at(monkeypatch, party, error):
    real = participant.take_part

    async def failing(consortium, *arguments):
        if consortium.me == party:
            raise error
        return await real(consortium, *arguments)

    monkeypatch.setattr(participant, "take_part", failing)


def pause(consortium, party):
    """Join and send, then give up waiting, as a party that is switched off would."""
    with pytest.raises(Paused, match="Gave up"):
        take_part(consortium, party, timeout=0.7)
    assert journals(consortium, party)


def test_a_run_gives_the_simulated_result_and_leaves_only_the_ledger(consortium, hub):
    results = run_all(consortium)
    expected = expected_curve(consortium)
    for party, result in results.items():
        pd.testing.assert_frame_equal(result.curve, expected)
        assert list(result.sites) == ([] if party == "lead" else [party])
        assert not journals(consortium, party)
        entries = ledger(consortium, party)
        assert [entries[0]["event"], entries[1]["event"], entries[-1]["event"]] == [
            "approved",
            "joined",
            "finished",
        ]
        messages = [message for entry in entries if entry["event"] == "sent" for message in entry["messages"]]
        assert sum(len(message["to"]) for message in messages) == result.run.traffic[party].messages
    until(lambda: mail_on(hub) == 0)
    assert "Run 1 is finished" in repr(unpooled.status(consortium.study, home=consortium.home("east")))

    with pytest.raises(Refusal, match="finished the run that was approved"):
        take_part(consortium, "east")
    consortium.approve()
    pd.testing.assert_frame_equal(run_all(consortium)["east"].curve, expected)


def test_parties_start_in_any_order_and_say_whom_they_await(consortium, monkeypatch):
    monkeypatch.setattr(presence, "_QUIET_SECONDS", 0.1)
    lines = []

    def told(text):
        return lambda: any(text in line for line in lines)

    with running(consortium, "east", lines=lines) as first:
        until(told("Waiting for the hub"))
        with consortium.hub():
            until(told("Waiting for lead, who has not started"))
            with running(consortium, "lead", "north"):
                until(told("Waiting for lead, who waits for south, who has not started"))
                seen = unpooled.status(consortium.study, home=consortium.home("south")).parties.set_index(
                    "party"
                )
                take_part(consortium, "south")
            first["east"].result()
    assert (seen.state["south"], seen.waiting_for["lead"]) == ("has not started", "south")


def test_parties_that_are_never_online_together_finish(consortium, hub, monkeypatch):
    monkeypatch.setattr(background, "_TICK_SECONDS", 0.02)
    results = {}
    for _ in range(40):
        for party in [party for party in consortium.parties if party not in results]:
            try:
                results[party] = take_part(consortium, party, timeout=0.15)
            except Paused as paused:
                assert "Gave up" in str(paused)
    assert len(results) == 4
    pd.testing.assert_frame_equal(results["south"].curve, expected_curve(consortium))


def test_nothing_runs_without_approval(tmp_path):
    consortium = form(tmp_path)
    with pytest.raises(Refusal, match="has not approved"):
        take_part(consortium, "east")
    consortium.approve("east")
    with pytest.raises(Refusal, match="has changed since"):
        take_part(consortium, "east", study=edited(consortium, "horizon = 300", "horizon = 299"))


@pytest.mark.parametrize(
    ("error", "heard"),
    [
        (
            Refusal("Patient 4711 is 104 years old.", "Check."),
            "'south' stopped the run. The cause is shown only",
        ),
        (ValueError("4711"), "'south' stopped the run. The cause is shown only"),
        (
            SharedRefusal("The rank is too high.", "Lower it."),
            "'south' stopped the run: The rank is too high.",
        ),
    ],
)
def test_a_failure_ends_the_others_with_its_name_and_no_value(consortium, hub, monkeypatch, error, heard):
    with monkeypatch.context() as patch:
        failing_at(patch, "south", error)
        with running(consortium) as futures:
            pass
    assert futures.pop("south").exception() is error
    told = [entry["reason"] for entry in ledger(consortium, "south") if entry["event"] == "told"]
    assert told == [str(error)] * isinstance(error, SharedRefusal)
    for party, future in futures.items():
        assert heard in str(future.exception()) and "4711" not in str(future.exception())
        assert not journals(consortium, party)
    until(lambda: mail_on(hub) == 0)
    assert run_all(consortium)["east"].curve.equals(expected_curve(consortium))


def test_the_hub_holds_no_plaintext(consortium, hub, monkeypatch):
    opened, real = [], participant.Endpoint

    def watched(*arguments, **options):
        return real(*arguments, **options, watcher=lambda reader, step, sender, value: opened.append(value))

    def leaves(value):
        if isinstance(value, list | tuple):
            return [leaf for item in value for leaf in leaves(item)]
        return (
            [value.tobytes()[:32]]
            if hasattr(value, "tobytes")
            else [value]
            if isinstance(value, bytes)
            else []
        )

    async def keep(*_):
        pass

    for module in (participant, session):
        monkeypatch.setattr(module, "Endpoint", watched)
    monkeypatch.setattr("unpooled.network.broker.housekeeper.Housekeeper._empty", keep)
    run_all(consortium)
    consortium.approve()
    failing_at(monkeypatch, "south", SharedRefusal("The rank is too high.", "Lower it."))
    with running(consortium):
        pass
    store = b"".join(file.read_bytes() for file in (hub.folder / "store").rglob("*") if file.is_file())
    secrets = [leaf for leaf in leaves(opened) if len(leaf) >= 32]
    assert b"The rank is too high. Lower it.".ljust(2048) in secrets  # so its length tells nothing
    assert len(store) > 500_000 and len(secrets) > 30
    assert not [text for text in [*secrets, b"patient-", b"rank is too", b"at_risk"] if text in store]


@pytest.mark.parametrize("odd_one", ["south", "lead"])
def test_a_different_study_is_caught_before_anything_is_sent(consortium, hub, odd_one):
    other = edited(consortium, "To test the software", "To sell the data")
    data = filter(None, [consortium.parties[odd_one]])
    unpooled.approve(other, *data, approver="Officer", home=consortium.home(odd_one))
    with pytest.raises(Refusal, match="serves a different study"):
        take_part(consortium, odd_one, study=other)
    with running(consortium, *set(consortium.parties) - {odd_one}) as futures:
        pass
    for party, future in futures.items():
        assert f"'{odd_one}' has a different study" in str(future.exception())
        assert not has_sent(consortium, party)
    assert run_all(consortium)


def test_a_different_release_is_caught_and_can_be_mended_before_the_lead_comes(consortium, hub, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(session, "RELEASE", "unpooled 9, protocol 9")
        with pytest.raises(Refusal, match=f"The hub runs {board.RELEASE}"):
            take_part(consortium, "south")

    def state():
        return (
            unpooled.status(consortium.study, home=consortium.home("lead")).parties.set_index("party").state
        )

    assert "unpooled 9, protocol 9" in state()["south"]
    with running(consortium, "south") as south:
        until(lambda: state()["south"] == "is ready")
        with running(consortium, *OTHERS):
            assert south["south"].result()


def as_release(patch, release):
    for module in (session, mandate, participant):
        patch.setattr(module, "RELEASE", release)


def test_a_journal_of_another_release_is_kept_and_never_replayed(consortium, monkeypatch):
    with consortium.hub():
        pause(consortium, "lead")
        pause(consortium, "east")
    before = ledger(consortium, "east")
    as_release(monkeypatch, "unpooled 9")
    with consortium.hub():
        with pytest.raises(Paused, match=f"began under {board.RELEASE}, and this is unpooled 9"):
            take_part(consortium, "east")
        assert ledger(consortium, "east") == before and journals(consortium, "east")
        for party in ("lead", "east"):
            unpooled.revoke(consortium.study, home=consortium.home(party))
        consortium.approve("lead", "east")
        with running(consortium, "east") as east:  # first, to take back its withdrawal
            until(lambda: "is ready" in repr(unpooled.status(consortium.study, home=consortium.home("lead"))))
            with running(consortium, "lead", "north", "south"):
                assert east["east"].result().curve.equals(expected_curve(consortium))


def test_a_run_of_another_release_is_not_joined_through_an_upgraded_hub(consortium, monkeypatch):
    with consortium.hub():
        pause(consortium, "lead")
    as_release(monkeypatch, "unpooled 9")
    with consortium.hub(), pytest.raises(Refusal, match=f"The lead runs {board.RELEASE}"):
        take_part(consortium, "east")
    assert not has_sent(consortium, "east") and not journals(consortium, "east")


def test_data_that_was_not_approved_ends_a_new_run(consortium, hub):
    patients("south", 60).to_csv(consortium.parties["south"], index=False)
    with running(consortium) as futures:
        pass
    assert "not what was approved" in str(futures["south"].exception())
    assert "'south' stopped" in str(futures["east"].exception())


def test_data_changed_since_a_crash_stops_only_that_site_and_loses_nothing(consortium, hub):
    file = consortium.parties["east"]
    with running(consortium, "lead", "north") as others:
        pause(consortium, "east")
        original = file.read_text()
        file.write_text(original.replace("alive", "dead", 1))
        with pytest.raises(Paused, match="data has changed"):
            take_part(consortium, "east")
        file.write_text(original)
        with running(consortium, "east", "south"):
            assert others["lead"].result().curve.equals(expected_curve(consortium))


def test_a_full_disk_stops_cleanly_and_loses_nothing(consortium, hub):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    with running(consortium, *OTHERS) as others:
        stopped = subprocess.run(
            consortium.command("south"), preexec_fn=small_disk, capture_output=True, text=True
        )
        assert stopped.returncode == 1 and "Nothing is lost" in stopped.stderr
        assert "Traceback" not in stopped.stderr and has_sent(consortium, "south")
        assert take_part(consortium, "south").curve.equals(others["lead"].result().curve)


def test_a_result_that_cannot_be_saved_is_recovered_without_the_hub(consortium, tmp_path):
    # The place is spoilt during the run, since one that is bad from the start is refused at once.
    arguments = {"home": consortium.home("south"), "tell": lambda line: (tmp_path / "file").touch()}
    with consortium.hub() as hub:
        with running(consortium, *OTHERS), pytest.raises(Paused, match="result is safe"):
            unpooled.run(consortium.study, out=tmp_path / "file" / "result", **arguments)
        until(lambda: mail_on(hub) == 0)

    async def in_a_notebook():
        return unpooled.run(consortium.study, out=tmp_path / "saved", **arguments)

    assert asyncio.run(in_a_notebook()).curve.equals(expected_curve(consortium))
    assert (tmp_path / "saved" / "sites" / "south" / "report.html").exists() and not journals(
        consortium, "south"
    )


@pytest.mark.parametrize("is_running", [True, False])
def test_revoking_ends_the_run_for_everyone(consortium, hub, is_running):
    with running(consortium, "lead", "north", *["east"] * is_running) as futures:
        until(lambda: has_sent(consortium, "east")) if is_running else pause(consortium, "east")
        assert unpooled.revoke(consortium.study, home=consortium.home("east")).others_told
    assert "'east' withdrew" in str(futures["north"].exception())
    events = [entry["event"] for entry in ledger(consortium, "east")]
    assert "sent" not in events[events.index("revoked") :] and not journals(consortium, "east")
    with pytest.raises(Refusal, match="revoked"):
        take_part(consortium, "east")


def test_revoking_while_waiting_for_the_lead_is_heard_by_it(consortium, hub):
    with running(consortium, "east") as east:
        until(lambda: "is ready" in repr(unpooled.status(consortium.study, home=consortium.home("lead"))))
        unpooled.revoke(consortium.study, home=consortium.home("east"))
    assert "revoked" in str(east["east"].exception())
    with pytest.raises(Refusal, match="'east' withdrew"):
        take_part(consortium, "lead")


def test_a_party_that_comes_long_after_a_stop_waits_for_the_next_run(consortium, hub, monkeypatch):
    with running(consortium, "lead"):
        pause(consortium, "east")
        unpooled.revoke(consortium.study, home=consortium.home("east"))
    monkeypatch.setattr(session, "_GRACE_SECONDS", 0)
    with pytest.raises(Refusal, match="'east' withdrew"):
        take_part(consortium, "south")
    monkeypatch.setattr(session, "_NEWS", timedelta(0))
    with pytest.raises(Paused, match="Gave up"):
        take_part(consortium, "north", timeout=0.5)


def test_a_party_that_lost_its_journal_never_sends_a_second_message(consortium, hub):
    with running(consortium, "lead") as lead:
        pause(consortium, "east")
        before = ledger(consortium, "east")
        shutil.rmtree(consortium.home("east") / "journals")
        with pytest.raises(Refusal, match="journal is not here"):
            take_part(consortium, "east")
    assert ledger(consortium, "east") == before and "'east' stopped" in str(lead["lead"].exception())
    assert run_all(consortium)


def test_a_site_without_its_journal_is_refused_even_by_a_hub_that_has_forgotten_it(tmp_path):
    consortium = form(tmp_path, [*OTHER_SITES, "west", "absent"], roles={"committee": OTHER_SITES})
    consortium.approve()
    with consortium.hub() as hub:
        while not has_sent(consortium, "west"):
            with running(consortium, "lead", *OTHER_SITES, "west", timeout=0.3):
                pass
    shutil.rmtree(hub.folder / "store")
    shutil.rmtree(consortium.home("west") / "journals")
    before = len(ledger(consortium, "west"))
    with consortium.hub(), running(consortium, "lead", "west") as futures:
        pass
    assert "already had a part in this very run" in str(futures["lead"].exception())
    assert [entry["event"] for entry in ledger(consortium, "west")[before:]] == ["joined", "told", "stopped"]


def test_a_run_does_not_resume_on_stricter_terms_than_it_began_with(tmp_path, monkeypatch):
    monkeypatch.setattr(SurvivalSettings, "optional_points", lambda _: {Point.DOMINANT_SITE})
    (consortium := form(tmp_path)).approve()
    data, home = consortium.parties["east"], consortium.home("east")
    with consortium.hub():
        pause(consortium, "lead")
        pause(consortium, "east")
    unpooled.approve(consortium.study, data, approver="Another", home=home)
    with pytest.raises(Paused, match="began with 'dominant-site' allowed"):
        take_part(consortium, "east")
    consortium.approve("east")
    (home / "policy.toml").write_text("max_auc = 0.55")
    with pytest.raises(Paused, match="laxer `max_auc`"):
        take_part(consortium, "east")


def test_a_run_pauses_when_its_approval_is_replaced(consortium, hub):
    with running(consortium, "lead") as lead:
        until(lambda: len(ledger(consortium, "lead")) > 1)
        unpooled.approve(consortium.study, approver="Another", home=consortium.home("lead"))
    assert "approved anew" in str(lead["lead"].exception()) and journals(consortium, "lead")


def test_one_home_runs_a_study_once_at_a_time(consortium, hub):
    with running(consortium, *OTHERS):
        until(lambda: has_sent(consortium, "east"))
        assert journals(consortium, "east")[0].stat().st_mode & 0o077 == 0
        with pytest.raises(Refusal, match="already running"):
            take_part(consortium, "east")
        take_part(consortium, "south")


def test_a_hub_that_lost_its_store_is_refilled_from_the_journals(consortium):
    with consortium.hub() as hub:
        for party in OTHERS:
            pause(consortium, party)
    shutil.rmtree(hub.folder / "store")
    with consortium.hub():
        assert run_all(consortium)["east"].curve.equals(expected_curve(consortium))


def test_a_full_hub_pauses_the_party_until_it_has_room(consortium):
    with consortium.hub(storage_gb=0.0004), running(consortium, timeout=2) as futures:
        pass
    assert any("no room" in str(future.exception()) for future in futures.values())
    with consortium.hub():
        assert run_all(consortium)["east"].curve.equals(expected_curve(consortium))


def test_an_abandoned_run_is_purged_and_a_late_party_is_told(consortium):
    with consortium.hub() as hub:
        pause(consortium, "lead")
        pause(consortium, "east")
        assert mail_on(hub)
    with consortium.hub(abandon_days=1e-7) as hub:
        until(lambda: mail_on(hub) == 0)
        with pytest.raises(Refusal, match="abandoned"):
            take_part(consortium, "east")
    assert not journals(consortium, "east")


def test_with_a_quorum_the_run_goes_on_without_a_site(tmp_path):
    sites = ["a.b>", "../x", "$HOME *", "zed"]  # names that must stay text
    consortium = form(
        tmp_path,
        sites,
        helpers=["aide"],
        roles={"quorum": 3, "patience_hours": 2 / 3600, "committee": [*sites[:2], "aide"]},
    )
    consortium.approve()
    with consortium.hub():
        with running(consortium, "lead", "aide", *sites[:3]) as futures:
            assert futures["lead"].result().curve.equals(expected_curve(consortium, *sites[:3]))
            assert futures["aide"].result() is None
        with pytest.raises(Refusal, match="without this party"):
            take_part(consortium, "zed")
    with pytest.raises(Refusal, match="roster of sites can differ"):
        unpooled.approve(
            consortium.study, consortium.parties["a.b>"], approver="Officer", home=consortium.home("a.b>")
        )


def test_a_crash_between_saving_and_erasing_the_journal_loses_nothing(consortium, hub, tmp_path, monkeypatch):
    arguments = {"home": consortium.home("south"), "out": tmp_path / "saved", "tell": lambda line: None}
    close = participant.Participant.close
    with monkeypatch.context() as patch, running(consortium, *OTHERS), pytest.raises(SystemExit):
        patch.setattr(
            participant.Participant,
            "close",
            lambda party, *how: sys.exit() if party.me == "south" else close(party, *how),
        )
        unpooled.run(consortium.study, **arguments)
    assert unpooled.run(consortium.study, **arguments).curve.equals(expected_curve(consortium))
    consortium.approve()
    with pytest.raises(Refusal, match="already exists"):
        unpooled.run(consortium.study, **arguments)


def test_the_lead_may_be_a_site(tmp_path):
    consortium = form(tmp_path, ["east", "lead", "north"])
    consortium.approve()
    with consortium.hub():
        assert run_all(consortium)["lead"].curve.equals(expected_curve(consortium))


def test_kill_9_at_sampled_steps_changes_nothing():
    script = Path(__file__).parents[2] / "scripts" / "crash_sweep.py"
    command = [sys.executable, script, "programs", "pathways+gate", "survival", "--sample", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("ok ") == 12
