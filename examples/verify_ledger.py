"""Checks a ledger or an export without Handrail, by the rules in docs/ledger.md.

    pip install rfc8785 cryptography
    python verify_ledger.py ledger.jsonl [PUBLIC_KEY CHECKPOINT_FOLDER]
    python verify_ledger.py ARCHIVE_FOLDER [PUBLIC_KEY CHECKPOINT_FOLDER]
    python verify_ledger.py export.json [PUBLIC_KEY]

Of an export it checks `entries` and their inclusion in the checkpoint, so rely on those, and not
on `chain`. It holds all that it reads in memory. For records from Kafka, see `opened`.
"""

import json
import sys
import tomllib
from base64 import b64decode, urlsafe_b64decode
from hashlib import sha256
from pathlib import Path

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.keywrap import aes_key_unwrap


def require(condition, problem):
    if not condition:
        raise ValueError(problem)


def without_repeats(pairs):
    require(len(dict(pairs)) == len(pairs), "an object repeats a key")
    return dict(pairs)


parse = json.JSONDecoder(object_pairs_hook=without_repeats).decode


def opened(entry_hash, ciphertext, stored_key, master_key=None):
    """A sealed entry's salt and content, in MessagePack. `stored_key` is from the keys topic."""
    require(stored_key[0] in (1, 2), "the key is in another format")
    key = stored_key[1:] if stored_key[0] == 1 else aes_key_unwrap(master_key, stored_key[9:])
    return AESSIV(key).decrypt(ciphertext, [entry_hash.encode()])


def digests_of(entry):
    digests = {}
    for name, piece in entry["content"].items():
        if "salts" in entry:
            salt = bytes.fromhex(entry["salts"][name])
        else:
            salt = sha256(f"{entry['salt']}:{entry['header']['seq']}:{name}".encode()).digest()
        digests[name] = sha256(salt + piece.encode()).hexdigest()
    return digests


def check_erasure(entry):
    header, content = entry["header"], entry["content"]
    require(sha256(content["policy"].encode()).hexdigest() == header["policy"], "another policy")
    policy, (name,) = tomllib.loads(content["policy"]), header["reviewers"]
    require(name in policy.get("orders", {}).get("erase", [name]), f"{name!r} may not erase")
    signed, _, signature = content["token"].strip().rpartition(".")
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(policy["reviewers"][name]))
    key.verify(urlsafe_b64decode(signature + "=="), signed.encode())
    claims = parse(urlsafe_b64decode(signed.split(".")[1] + "==").decode())
    wanted = ["erase", header["session_id"], policy.get("deployment", "default")]
    require([claims["action"], claims["sub"], claims["aud"]] == wanted, "another order")


def check_entries(entries):
    """Gives each session's entries."""
    require(entries, "there are no entries")
    sessions, latest, lacking = {}, {}, set()
    for entry in entries:
        header = entry["header"]
        chain = sessions.setdefault(header["session_id"], [])
        events = latest.setdefault(header["session_id"], {})
        if entry in chain[header["seq"] : header["seq"] + 1]:
            continue
        before = chain[-1] if chain else {"hash": "0" * 64, "header": {"time": 0, "frozen": False}}
        reset = header["type"] == "reset" and header["verdict"] == "allow"
        frozen = header["verdict"] == "freeze" or (before["header"]["frozen"] and not reset)
        earlier = events.get(header["event_id"])
        erased = entry.get("salt") == "" and entry["content"] == {}
        if erased:
            lacking.add(header["session_id"])
        elif (header["type"], header["verdict"]) == ("erase", "allow") and "content" in entry:
            check_erasure(entry)
            lacking.discard(header["session_id"])
        checks = {
            "format": header["format"] == 1,
            "seq": header["seq"] == len(chain),
            "hash": entry["hash"] == sha256(rfc8785.dumps(header)).hexdigest(),
            "content": erased or "content" not in entry or header["digests"] == digests_of(entry),
            "previous": header["previous"] == before["hash"],
            "time": header["time"] >= before["header"]["time"],
            "parents": all(
                link.get("hash") == events.get(link["id"], {}).get("hash")
                for link in header["parents"]
            ),
            "event_id": earlier is None or earlier["header"]["verdict"] == "hold",
            "frozen": header["frozen"] == frozen,
        }
        for name, holds in checks.items():
            require(holds, f"session {header['session_id']!r} entry {len(chain)}: wrong {name}")
        chain.append(entry)
        events[header["event_id"]] = entry
    require(not lacking, f"content is gone from {sorted(lacking)}, with no erasure")
    return sessions


def open_checkpoint(note, key):
    """Gives the size and the root."""
    text, _, signatures = note.rpartition("\n\n")
    for line in signatures.splitlines():
        _, name, encoded = line.split(" ")
        signed = b64decode(encoded)
        if signed[:4] == sha256(name.encode() + b"\n\x01" + key).digest()[:4]:
            Ed25519PublicKey.from_public_bytes(key).verify(signed[4:], f"{text}\n".encode())
            _, size, root = text.split("\n")
            return int(size), b64decode(root)
    raise ValueError("the checkpoint is not signed by this key")


def left_size(size):
    return 2 ** ((size - 1).bit_length() - 1)


def root_of(leaves):
    if len(leaves) == 1:
        return sha256(b"\x00" + leaves[0]).digest()
    half = left_size(len(leaves))
    return sha256(b"\x01" + root_of(leaves[:half]) + root_of(leaves[half:])).digest()


def root_by_path(leaf, index, size, path):
    if size == 1:
        require(index == 0 and not path, "the audit path does not fit the tree")
        return root_of([leaf])
    half = left_size(size)
    if index < half:
        children = root_by_path(leaf, index, half, path[:-1]) + path[-1]
    else:
        children = path[-1] + root_by_path(leaf, index - half, size - half, path[:-1])
    return sha256(b"\x01" + children).digest()


def leaves_in_folder(folder, key):
    size, root = open_checkpoint(Path(folder, "checkpoint").read_text("utf-8"), key)
    lines = Path(folder, "leaves.jsonl").read_bytes().splitlines()[:size]
    require(0 < size == len(lines) and root_of(lines) == root, "the leaves were not signed")
    return [parse(line.decode()) for line in lines]


def leaves_in_proof(proof, key):
    require(proof, "the export has no proof")
    size, root = open_checkpoint(proof["checkpoint"], key)
    path = [b64decode(node) for node in proof["inclusion"]]
    found = root_by_path(rfc8785.dumps(proof["leaf"]), proof["index"], size, path)
    require(found == root, "the leaf was not signed")
    return [proof["leaf"]]


def text_in(path):
    if not path.is_dir():
        return path.read_text("utf-8-sig")
    require(parse((path / "handrail-archive.json").read_text())["format"] == 1, "another format")
    return "\n".join(each.read_text("utf-8-sig") for each in path.glob("sessions/*/*.jsonl"))


def verify(path, public_key=None, folder=None):
    """Gives the number of entries, or raises one of FAULTS."""
    text = text_in(Path(path)).rstrip("\0").strip()
    export = parse(text) if "entries" in json.JSONDecoder().raw_decode(text)[0] else None
    if export:
        require(export["format"] in (1, 2), "the export is in another format")
        require(export["verified"], "the export was made from a ledger that did not verify")
        entries = export["entries"]
    else:
        entries = [parse(line) for line in text.split("\n") if line.strip()]
        members = {"header", "hash", "salt", "content"}
        require(all(entry.keys() == members for entry in entries), "an entry has other members")
    sessions = check_entries(entries)
    if public_key:
        key = bytes.fromhex(public_key)
        require(folder or export, "a ledger's checkpoint is in a folder: name it")
        leaves = leaves_in_proof(export["proof"], key) if export else leaves_in_folder(folder, key)
        for leaf in leaves:
            chain, seq = sessions.get(leaf["session_id"], []), leaf["seq"]
            archived = any(entry["header"]["type"] == "archive" for entry in chain)
            if Path(path).is_dir() and (not chain or (archived and seq >= len(chain))):
                continue
            signed = leaf["format"] == 1 and seq < len(chain) and chain[seq]["hash"] == leaf["hash"]
            require(signed, f"session {leaf['session_id']!r} lacks the signed entry {seq}")
    return sum(map(len, sessions.values()))


FAULTS = (ValueError, LookupError, TypeError, AttributeError, InvalidSignature)

if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    try:
        print(f"Verified {verify(*sys.argv[1:])} entries.")
    except FAULTS as fault:
        sys.exit(f"Not verified: {fault!r}")
