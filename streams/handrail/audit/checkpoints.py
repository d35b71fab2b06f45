"""The checkpoint folder: a signed tree whose leaves are sessions' heads.

A ledger has no one order. Its partitions are independent, it holds repeats, and two files of it
may interleave sessions differently. So the tree is not over entries. The signer appends one leaf
for each session that has grown, naming its latest entry, whose hash covers all before it. The
signer alone orders the leaves, so the tree only ever grows, and any copy of the ledger can be
checked against it.
"""

import os
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Struct

from handrail.audit import merkle
from handrail.audit.signed_notes import BadCheckpoint, Checkpoint, load_note, read_checkpoint
from handrail.errors import HandrailError

LEAF_FORMAT = 1


class Leaf(Struct, frozen=True, kw_only=True, gc=False, forbid_unknown_fields=True):
    """At `signed_at` (Unix milliseconds), the session's entry `seq` had this hash."""

    format: int
    hash: str
    seq: int
    session_id: str
    signed_at: int


# RFC 8785, for the same reasons as an entry's header.
leaf_bytes = msgspec.json.Encoder(order="sorted").encode
_read_leaf = msgspec.json.Decoder(Leaf).decode


class Proof(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    """All that ties one session to a signed checkpoint. Hashes are in base64."""

    checkpoint: str
    leaf: Leaf
    index: int
    inclusion: tuple[str, ...]
    since: str | None = None
    """An earlier checkpoint, which `consistency` shows this one to extend."""
    consistency: tuple[str, ...] = ()


class CheckpointFolder:
    """`checkpoint` is the latest note. `leaves.jsonl` may run ahead of it, but never behind."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.note_path = self.path / "checkpoint"
        self.leaves_path = self.path / "leaves.jsonl"

    def lines(self, size: int) -> Iterator[bytes]:
        try:
            with self.leaves_path.open("rb") as file:
                for line in islice(file, size):
                    yield line.rstrip(b"\r\n")
        except OSError as error:
            raise HandrailError(f"cannot read {self.leaves_path}: {error.strerror}") from None

    def tree(self, checkpoint: Checkpoint) -> merkle.Tree:
        """The tree of the leaves, if it is the one that was signed."""
        tree = merkle.Tree()
        for line in self.lines(checkpoint.size):
            tree.append(line)
        if (tree.size, tree.root) != (checkpoint.size, checkpoint.root):
            signed, found = _base64([checkpoint.root, tree.root])
            raise BadCheckpoint(
                f"{self.leaves_path} is not what was signed: expected {checkpoint.size:,} leaves "
                f"with the root {signed}, actual {tree.size:,} with {found}"
            )
        return tree

    def leaves(self, checkpoint: Checkpoint) -> Iterator[Leaf]:
        for number, line in enumerate(self.lines(checkpoint.size), 1):
            try:
                leaf = _read_leaf(line)
            except (msgspec.DecodeError, UnicodeError) as error:
                raise BadCheckpoint(f"{self.leaves_path} line {number}: {error}") from None
            yield _in_known_format(leaf)

    def check_extends(self, checkpoint: Checkpoint, earlier: Checkpoint) -> None:
        _check_extends(checkpoint, earlier, self._consistency(checkpoint, earlier))

    def prove(self, session_id: str, since: str | None = None) -> Proof | None:
        """The proof for a session's latest signed head, and that the tree extends a note."""
        note = load_note(self.note_path)
        checkpoint = read_checkpoint(note, None)
        self.tree(checkpoint)
        latest = None
        for index, leaf in enumerate(self.leaves(checkpoint)):
            if leaf.session_id == session_id:
                latest = index, leaf
        if latest is None:
            return None
        index, leaf = latest
        path = merkle.prove_inclusion(self.lines(checkpoint.size), index, checkpoint.size)
        growth = self._consistency(checkpoint, read_checkpoint(since, None)) if since else []
        return Proof(note, leaf, index, _base64(path), since, _base64(growth))

    def _consistency(self, checkpoint: Checkpoint, earlier: Checkpoint) -> list[bytes]:
        if earlier.size > checkpoint.size:
            return []
        return merkle.prove_consistency(self.lines(checkpoint.size), earlier.size, checkpoint.size)


def check_proof(proof: Proof, key: Ed25519PublicKey | None, since: str | None) -> Checkpoint:
    """The checkpoint, if it holds the proof's leaf and extends the note `since`."""
    checkpoint = read_checkpoint(proof.checkpoint, key)
    leaf = leaf_bytes(_in_known_format(proof.leaf))
    path = _hashes(proof.inclusion)
    if not merkle.includes(checkpoint.root, checkpoint.size, leaf, proof.index, path):
        raise BadCheckpoint("the inclusion proof does not lead to the checkpoint's root")
    start = read_checkpoint(proof.since, key) if proof.since is not None else checkpoint
    _check_extends(checkpoint, start, _hashes(proof.consistency))
    if since is not None and read_checkpoint(since, key) not in (start, checkpoint):
        raise BadCheckpoint(
            "the export has no proof that it extends your checkpoint; ask for one made with --since"
        )
    return checkpoint


def _check_extends(checkpoint: Checkpoint, earlier: Checkpoint, proof: list[bytes]) -> None:
    if earlier.origin != checkpoint.origin or not merkle.extends(
        checkpoint.root, checkpoint.size, earlier.root, earlier.size, proof
    ):
        raise BadCheckpoint(
            f"the checkpoint of {checkpoint.size:,} leaves does not extend "
            f"the earlier one of {earlier.size:,}"
        )


def _in_known_format(leaf: Leaf) -> Leaf:
    if leaf.format != LEAF_FORMAT:
        raise BadCheckpoint(f"this release cannot check leaves of format {leaf.format}")
    return leaf


def _base64(hashes: Iterable[bytes]) -> tuple[str, ...]:
    return tuple(b64encode(node).decode() for node in hashes)


def _hashes(texts: tuple[str, ...]) -> list[bytes]:
    try:
        hashes = [b64decode(text) for text in texts]
    except ValueError:
        hashes = []
    if _base64(hashes) != texts or any(len(node) != 32 for node in hashes):
        raise BadCheckpoint("a proof holds something other than hashes in base64")
    return hashes
