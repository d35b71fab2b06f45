"""Server-sent events, cut apart as they arrive and otherwise left as they are."""

import re
from collections.abc import AsyncIterator

from handrail.integrations.mcp.messages import (
    REPLY_BYTES,
    Message,
    UpstreamFailure,
    encoded,
    from_server,
)

HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]

_BLANK_LINE = re.compile(rb"(?>\r\n|\r|\n){2}")
TOO_LARGE = f"the server's reply is over the limit of {REPLY_BYTES // 2**20} MB"


async def events_in(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Each whole event. One that the stream ends within is void, as it is for any client."""
    buffer = bytearray()
    async for chunk in chunks:
        start, searched = 0, max(0, len(buffer) - 3)
        buffer += chunk
        while end := _BLANK_LINE.search(buffer, searched):
            yield bytes(buffer[start : end.end()])
            start = searched = end.end()
        del buffer[:start]
        if len(buffer) > REPLY_BYTES:
            raise UpstreamFailure(TOO_LARGE, reached=True)


def messages_in(event: bytes) -> list[Message]:
    lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
    return from_server(b"\n".join(line[5:] for line in lines if line.startswith(b"data:")))


def has_id(event: bytes) -> bool:
    """Whether a client could ask for the rest of the stream, with Last-Event-ID."""
    return any(line.startswith(b"id:") for line in event.splitlines())


def event_of(message: Message, like: bytes = b"event: message") -> bytes:
    """An event that carries the message, with the other fields of `like`."""
    fields = [line for line in like.splitlines() if line and not line.startswith(b"data:")]
    return b"\n".join([*fields, b"data: " + encoded(message), b"\n"])
