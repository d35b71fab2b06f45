from base64 import b64decode
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from handrail.audit import merkle, signed_notes

# Certificate Transparency's test leaves.
LEAVES = [bytes.fromhex(leaf) for leaf in ("", "00", "10", "2021", "3031", "40414243")]
LEAVES += [bytes(range(0x50, 0x58)), bytes(range(0x60, 0x70))]
MANY = [bytes([number]) for number in range(20)]


def root(leaves):
    tree = merkle.Tree()
    for leaf in leaves:
        tree.append(leaf)
    return tree.root


def spoiled(proof):
    yield [*proof, bytes(32)]
    for at in range(len(proof)):
        yield proof[:at] + proof[at + 1 :]
        yield [*proof[:at], bytes(32), *proof[at + 1 :]]


@pytest.mark.parametrize(
    ("size", "published"),
    [
        (0, sha256().hexdigest()),
        (1, "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"),
        (3, "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77"),
        (7, "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c"),
        (8, "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328"),
    ],
)
def test_roots_are_certificate_transparencys(size, published):
    assert root(LEAVES[:size]).hex() == published


def test_proofs_are_those_of_the_example_in_rfc_6962():
    spans = {"b": (1, 2), "c": (2, 3), "d": (3, 4), "f": (5, 6), "j": (6, 7)}
    spans |= {"g": (0, 2), "h": (2, 4), "i": (4, 6), "k": (0, 4), "l": (4, 7)}

    def nodes(names):
        return [root(LEAVES[slice(*spans[name])]) for name in names]

    for index, path in {0: "bhl", 3: "cgl", 4: "fjk", 6: "ik"}.items():
        assert merkle.prove_inclusion(LEAVES[:7], index, 7) == nodes(path)
    for old_size, proof in {3: "cdgl", 4: "l", 6: "ijk"}.items():
        assert merkle.prove_consistency(LEAVES[:7], old_size, 7) == nodes(proof)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 13, 20])
def test_every_true_proof_holds_and_no_spoiled_one_does(size):
    leaves, top = MANY[:size], root(MANY[:size])
    for index, leaf in enumerate(leaves):
        path = merkle.prove_inclusion(leaves, index, size)
        assert [at for at in range(-1, 21) if merkle.includes(top, size, leaf, at, path)] == [index]
        assert not any(merkle.includes(top, size, leaf, index, bad) for bad in spoiled(path))
    for old_size in range(size + 1):
        old, proof = root(leaves[:old_size]), merkle.prove_consistency(leaves, old_size, size)
        assert merkle.extends(top, size, old, old_size, proof)
        assert not merkle.extends(top, size, bytes(32), old_size, proof)
        assert not any(merkle.extends(top, size, old, old_size, bad) for bad in spoiled(proof))


def test_the_example_in_the_signed_note_specification_verifies():
    raw = b64decode("AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k")[1:]
    key = Ed25519PublicKey.from_public_bytes(raw)
    note = (
        "This is an example message.\n\n— example.com/foo Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2"
        "ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
    )
    assert signed_notes.signed_text(note, key) == "This is an example message.\n"
    with pytest.raises(signed_notes.BadCheckpoint):
        signed_notes.signed_text(note.replace("an example", "another"), key)
