"""RFC 6962's Merkle tree (section 2.1), over leaves that are read as a stream.

A proof is a list of the roots of disjoint spans of leaves. The prover and the verifier work out
the same spans, so each algorithm is written once.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256

Span = tuple[int, int]
"""A start, and an end that is not included."""


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def _node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """Keeps only the roots of its perfect subtrees, one for each bit of its size."""

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []

    def append(self, leaf: bytes) -> None:
        peak, size = leaf_hash(leaf), self.size
        while size & 1:
            peak, size = _node_hash(self._peaks.pop(), peak), size >> 1
        self._peaks.append(peak)
        self.size += 1

    @property
    def root(self) -> bytes:
        if not self._peaks:
            return sha256().digest()
        root = self._peaks[-1]
        for peak in reversed(self._peaks[:-1]):
            root = _node_hash(peak, root)
        return root


def prove_inclusion(leaves: Iterable[bytes], index: int, size: int) -> list[bytes]:
    return _roots(leaves, _siblings(index, size))


def includes(root: bytes, size: int, leaf: bytes, index: int, proof: Sequence[bytes]) -> bool:
    if not 0 <= index < size or len(proof) != len(spans := _siblings(index, size)):
        return False
    node = leaf_hash(leaf)
    for (start, _), sibling in zip(spans, proof, strict=True):
        node = _node_hash(sibling, node) if start < index else _node_hash(node, sibling)
    return node == root


def prove_consistency(leaves: Iterable[bytes], old_size: int, size: int) -> list[bytes]:
    if old_size in (0, size):
        return []
    seed, spans = _growth(old_size, size)
    # A verifier already has the old root.
    return _roots(leaves, spans if seed[0] == 0 else [seed, *spans])


def extends(root: bytes, size: int, old_root: bytes, old_size: int, proof: Sequence[bytes]) -> bool:
    if old_size in (0, size):
        return not proof and old_root == (root if old_size == size else Tree().root)
    if old_size > size:
        return False
    seed, spans = _growth(old_size, size)
    nodes = [old_root, *proof] if seed[0] == 0 else proof
    if len(nodes) != len(spans) + 1:
        return False
    old = new = nodes[0]
    for (start, _), sibling in zip(spans, nodes[1:], strict=True):
        if start < old_size:
            old, new = _node_hash(sibling, old), _node_hash(sibling, new)
        else:
            new = _node_hash(new, sibling)
    return (old, new) == (old_root, root)


def _siblings(index: int, size: int) -> list[Span]:
    """The spans beside the path from a leaf up to the root."""
    start, end, spans = 0, size, []
    while end - start > 1:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        if index < middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    return spans[::-1]


def _growth(old_size: int, size: int) -> tuple[Span, list[Span]]:
    """The largest subtree that ends where the old tree did, and the spans beside its path up."""
    start = old_size & (old_size - 1)
    spans = [span for span in _siblings(old_size - 1, size) if not start <= span[0] < old_size]
    return (start, old_size), spans


def _roots(leaves: Iterable[bytes], spans: list[Span]) -> list[bytes]:
    trees = {span: Tree() for span in spans}
    ahead = sorted(spans, reverse=True)
    for index, leaf in enumerate(leaves):
        if ahead and index == ahead[-1][1]:
            ahead.pop()
        if ahead and index >= ahead[-1][0]:
            trees[ahead[-1]].append(leaf)
    return [trees[span].root for span in spans]
