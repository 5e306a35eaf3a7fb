import pytest

from unpooled.network.endpoint import Endpoint
from unpooled.network.envelope import BadMessage
from unpooled.network.identity import Identity
from unpooled.network.journal import Journal, Journalled
from unpooled.network.memory import MemoryHub, Slot

IDENTITIES = {"north": Identity(), "south": Identity()}
DIRECTORY = {name: identity.public for name, identity in IDENTITIES.items()}


def party(name, hub, journal=None):
    mailbox = hub.mailbox(name)
    if journal:
        mailbox = Journalled(journal, name, mailbox, lambda *_: None)
    return Endpoint(name, IDENTITIES[name], DIRECTORY, b"study", mailbox, bytes(32))


def do(work):
    return MemoryHub().run({"": work})[""]


@pytest.fixture
def restart(tmp_path):
    def restart(program):
        with Journal.locked(tmp_path / "journal") as journal:
            if not journal.begun:
                journal.begin()
            return program(journal)

    return restart


def test_on_replay_the_stored_message_is_sent_and_is_what_the_party_itself_receives(restart):
    def sending(value):
        def program(journal):
            hub = MemoryHub()
            north = party("north", hub, journal)
            do(north.send("step", [(value, ["north", "south"])]))
            assert list(hub.held) == [Slot("step", "north", "south")]
            head, body = hub.held[Slot("step", "north", "south")]
            return do(north.receive("step", "north", float)), head, bytes(body)

        return program

    assert restart(sending(0.1 + 0.2)) == restart(sending(0.3))


def test_what_a_sent_message_depended_on_is_replayed(restart):
    def program(hub, journal):
        north = party("north", hub, journal)
        heard = do(north.mailbox.arrivals("in", ["south"], 1)), do(north.receive("in", "south", str))
        do(north.send("out", [(None, ["south"])]))
        return heard

    hub = MemoryHub()
    do(party("south", hub).send("in", [("hello", ["north"])]))
    assert restart(lambda journal: program(hub, journal)) == (("south",), "hello")
    assert restart(lambda journal: program(MemoryHub(), journal)) == (("south",), "hello")


def test_an_altered_message_does_not_poison_a_resume(restart):
    hub, slot = MemoryHub(), Slot("in", "south", "north")
    do(party("south", hub).send("in", [("hello", ["north"])]))
    head, body = hub.held[slot]

    def program(journal):
        try:
            return do(party("north", hub, journal).receive("in", "south", str))
        finally:
            journal.commit()

    hub.held[slot] = head, memoryview(bytes(len(body)))
    with pytest.raises(BadMessage):
        restart(program)
    hub.held[slot] = head, body
    assert restart(program) == "hello"


def test_an_ended_journal_leaves_no_secret_behind(restart, tmp_path):
    seed = restart(lambda journal: journal.fact("seed"))
    assert seed in (tmp_path / "journal").read_bytes()
    restart(Journal.erase)
    assert not any(file.stat().st_size for file in tmp_path.iterdir())
