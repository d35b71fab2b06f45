"""A tool's result, between MCP's shape and the ledger's text."""

from handrail.client.values import is_whole
from handrail.integrations.mcp.messages import Message, encoded, from_server, table_in


def text_result(text: str, *, is_error: bool) -> Message:
    content = [{"type": "text", "text": text}]
    return {"content": content, "isError": is_error, "resultType": "complete"}


def output_of(response: Message, *, whole: bool) -> tuple[str, bool]:
    """What to record, and whether it is an error. A `whole` output can be given again."""
    if not isinstance(result := response.get("result"), dict):
        return encoded(response.get("error")).decode(), True
    is_error = result.get("isError") is True
    blocks = result.get("content")
    if (whole and not is_error) or not isinstance(blocks, list):
        return encoded({k: v for k, v in result.items() if k != "_meta"}).decode(), is_error
    texts = [_text_in(block) for block in blocks if isinstance(block, dict)]
    structured = result.get("structuredContent")
    if structured is not None and not any(_says(text, structured) for text in texts):
        texts.append(encoded(structured).decode())
    return "\n".join(texts), is_error


def result_of(output: str) -> Message:
    """The result that a `reuse` stands for."""
    if not is_whole(output):
        text = "This call has already run, and its result was too large to keep. Do not repeat it."
        return text_result(text, is_error=True)
    stored = next(iter(from_server(output.encode())), {})
    if isinstance(stored.get("content"), list) or stored.keys() & {"resultType", "task"}:
        return {"resultType": "complete"} | stored
    # A reviewer settled the call, or it was not made through a proxy.
    return text_result(output, is_error=False)


def _text_in(block: Message) -> str:
    text = block.get("text", table_in(block, "resource").get("text"))
    if isinstance(text, str):
        return text
    names = (block.get("type"), block.get("mimeType"), block.get("uri"))
    return f"[{' '.join(name for name in names if isinstance(name, str))}]"


def _says(text: str, structured: object) -> bool:
    """Servers usually give one value twice, as text and as structure."""
    if structured == {"result": text}:
        return True
    return text.startswith("{") and from_server(text.encode(errors="replace")) == [structured]
