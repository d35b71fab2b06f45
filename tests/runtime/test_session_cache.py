"""The cache's count of a session's size, against what Python really allocates for it."""

import gc
import tracemalloc

import pytest

from handrail.core.session import SessionState
from handrail.ledger.codecs import decode_entry, encode_entry
from handrail.runtime.session_cache import CachedSession, session_cache
from tests.core.story import Story


def story_of(calls, output):
    story = Story("[tools.search]")
    story.source()
    for number in range(calls):
        story.result(story.call("search", {"page": number}), output)
    return story


@pytest.mark.parametrize(
    ("calls", "output"), [(0, ""), (100, "ok"), (3, "1,2,3\n" * 80_000), (3, "預算 😀" * 9_000)],
    ids=["a source", "many entries", "tables", "wide characters"],
)  # fmt: skip
def test_a_session_is_counted_at_about_the_memory_that_it_takes(calls, output):
    stored = [encode_entry(entry) for entry in story_of(calls, output).entries]
    SessionState("s1", map(decode_entry, stored))
    gc.collect()
    tracemalloc.start()
    entries = [decode_entry(value) for value in stored]
    cached = CachedSession(SessionState("s1", entries))
    cached.count(entries)
    gc.collect()
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.8 < cached.size_bytes / allocated < 1.6


def test_the_least_recent_sessions_leave_and_one_that_is_too_large_still_fits():
    cache = session_cache(10_000)
    for name, size_bytes in (("a", 6_000), ("b", 3_000), ("c", 6_000)):
        cache[name] = CachedSession(SessionState(name), size_bytes=size_bytes)
    assert list(cache) == ["b", "c"]
    cache["huge"] = CachedSession(SessionState("huge"), size_bytes=10**9)
    assert list(cache) == ["huge"]
