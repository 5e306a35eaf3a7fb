import os

import pytest

from unpooled.network import envelope
from unpooled.network.endpoint import Endpoint
from unpooled.network.envelope import Address, BadMessage
from unpooled.network.identity import Identity
from unpooled.network.memory import MemoryHub, Slot

SENDER, READER, OTHER = Identity(), Identity(), Identity()
ADDRESS = Address(b"study", b"run", "1.total.share", "north")
SECRET = b"the patient's own value"


def sealed(address=ADDRESS, sender=SENDER):
    readers = {"south": READER.public, "west": OTHER.public}
    return envelope.seal([memoryview(SECRET)], address, sender, readers)


def opened(head, body, reader=READER):
    return bytes(envelope.open_body(*envelope.open_head(head, ADDRESS, SENDER.public, "south", reader), body))


def flipped(data, position):
    changed = bytearray(data)
    changed[position] ^= 1
    return bytes(changed)


def test_only_a_reader_can_open_a_message():
    parcel = sealed()
    assert opened(parcel.heads["south"], parcel.body) == SECRET
    assert SECRET not in bytes(parcel.body) + parcel.heads["south"]
    assert bytes(parcel.body) != bytes(sealed().body)
    with pytest.raises(BadMessage, match="another party or key"):
        opened(parcel.heads["south"], parcel.body, OTHER)


def test_a_change_to_any_byte_is_refused():
    parcel = sealed()
    head, body = parcel.heads["south"], parcel.body
    changed = [(flipped(head, at), body) for at in range(len(head))]
    for message in changed + [(head, flipped(body, at)) for at in range(len(body))]:
        with pytest.raises(BadMessage, match="changed"):
            opened(*message)


@pytest.mark.parametrize(
    ("parcel", "head", "fault"),
    [
        (sealed(ADDRESS._replace(study=b"other")), "south", "different study"),
        (sealed(ADDRESS._replace(run=b"earlier")), "south", "replayed"),
        (sealed(ADDRESS._replace(step="0.total.share")), "south", "replayed"),
        (sealed(sender=OTHER), "south", "not signed"),
        (sealed(), "west", "another party"),
    ],
)
def test_a_message_out_of_its_place_is_refused(parcel, head, fault):
    with pytest.raises(BadMessage, match=fault):
        opened(parcel.heads[head], parcel.body)


def rewrapped(head, key, wrapper):
    """`head` as it was signed, with `key` wrapped for south."""
    signed, nonce = head[:-60], os.urandom(12)
    return signed + nonce + wrapper.encrypt(nonce, key, signed + b"south")


def test_a_reader_cannot_pass_a_message_on_as_if_from_its_sender():
    parcel = envelope.seal([memoryview(SECRET)], ADDRESS, SENDER, {"west": OTHER.public})
    head, key = envelope.open_head(parcel.heads["west"], ADDRESS, SENDER.public, "west", OTHER)
    for wrapper in (OTHER.wrapper_to(READER.public), OTHER.wrapper_from(head.ephemeral)):
        with pytest.raises(BadMessage, match="another party"):
            opened(rewrapped(parcel.heads["west"], key, wrapper), parcel.body)
    assert (
        opened(rewrapped(parcel.heads["west"], key, SENDER.wrapper_to(READER.public)), parcel.body) == SECRET
    )


def test_one_signature_stands_for_one_key():
    parcel = sealed()
    head = rewrapped(parcel.heads["south"], os.urandom(32), SENDER.wrapper_to(READER.public))
    with pytest.raises(BadMessage, match="another key than"):
        opened(head, parcel.body)


def test_two_names_with_one_key_share_neither_a_nonce_nor_their_mail():
    readers = dict.fromkeys(["south", "twin"], READER.public)
    parcels = [envelope.seal([memoryview(SECRET)], ADDRESS, SENDER, readers) for _ in range(20)]
    assert len({head[-60:-48] for parcel in parcels for head in parcel.heads.values()}) == 40
    with pytest.raises(BadMessage, match="another party"):
        opened(parcels[0].heads["twin"], parcels[0].body)


@pytest.mark.parametrize("ephemeral", [b"", bytes(32), bytes(range(31))])
def test_a_faulty_key_to_send_with_is_refused(ephemeral, monkeypatch):
    monkeypatch.setattr(SENDER, "ephemeral", ephemeral)
    parcel = sealed()
    with pytest.raises(BadMessage, match="another party or key"):
        opened(parcel.heads["south"], parcel.body)


def test_the_key_to_send_with_does_not_follow_from_the_stored_secret():
    assert Identity(bytes(32)).ephemeral != Identity(bytes(32)).ephemeral


def test_another_protocol_version_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(envelope, "_VERSION", b"\0\x63")
        parcel = sealed()
    with pytest.raises(BadMessage, match="protocol version"):
        opened(parcel.heads["south"], parcel.body)


def endpoints(hub):
    identities = {"lead": SENDER, "south": READER}
    directory = {name: identity.public for name, identity in identities.items()}
    return {
        name: Endpoint(name, identity, directory, b"study", hub.mailbox(name), os.urandom(32))
        for name, identity in identities.items()
    }


def test_each_run_has_its_own_identity_and_an_old_start_is_refused():
    hub, kept, runs = MemoryHub(), {}, []
    deliver = hub.deliver
    hub.deliver = lambda slot, *message: (kept.setdefault(slot, message), deliver(slot, *message))
    for _ in range(2):
        parties = endpoints(hub)
        hub.run({name: party.begin("lead", ["south"]) for name, party in parties.items()})
        assert parties["lead"].run == parties["south"].run
        runs.append(parties["lead"].run)
    assert runs[0] != runs[1]

    start = Slot("begin.run", "lead", "south")
    deliver(start, *kept[start])
    with pytest.raises(BadMessage, match="replayed"):
        hub.run({"south": endpoints(hub)["south"].begin("lead", ["south"])})


def test_a_party_never_sends_twice_for_one_step():
    async def twice(party):
        for value in range(2):
            await party.send("step", [(value, ["south"])])

    hub = MemoryHub()
    with pytest.raises(RuntimeError, match="already sent"):
        hub.run({"lead": twice(endpoints(hub)["lead"])})
