"""Real HTTP clients against a loopback server that takes the request and then misbehaves."""

import asyncio
import socket
import struct
import threading
import urllib.request
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import aiohttp
import httpx
import pytest
import requests

from handrail.client import is_outcome_unknown


class Misbehaving(BaseRequestHandler):
    def handle(self):
        way = self.request.recv(65_536).split()[1].decode().strip("/")
        if way == "silent":
            with suppress(OSError):
                while self.request.recv(65_536):
                    pass
        elif way == "reset":
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.request.close()
        elif way == "cut":
            self.request.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\npaid")
        elif way != "closed":
            self.request.sendall(f"HTTP/1.1 {way} No\r\nContent-Length: 0\r\n\r\n".encode())


@pytest.fixture(scope="module")
def url():
    with ThreadingTCPServer(("127.0.0.1", 0), Misbehaving) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture
def refusing_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def with_urllib(url, seconds):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, b"", seconds) as response:
        response.read()


def with_httpx(url, seconds):
    timeout = httpx.Timeout(30, read=seconds)
    httpx.post(url, timeout=timeout, trust_env=False, verify=False).raise_for_status()


def with_requests(url, seconds):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=(30, seconds)).raise_for_status()


def with_aiohttp(url, seconds):
    async def post():
        timeout = aiohttp.ClientTimeout(sock_read=seconds)
        async with aiohttp.request("POST", url, timeout=timeout, raise_for_status=True) as response:
            await response.read()

    asyncio.run(post())


CLIENTS = pytest.mark.parametrize("post", [with_urllib, with_httpx, with_requests, with_aiohttp])


def raised_by(function, *given):
    try:
        function(*given)
    except Exception as error:
        if hasattr(error, "close"):
            error.close()
        return error
    pytest.fail("it raised nothing")


@CLIENTS
@pytest.mark.parametrize("way", ["silent", "closed", "reset", "cut", "408", "504"])
def test_a_request_that_was_sent_and_not_answered_may_have_acted(post, url, way):
    assert is_outcome_unknown(raised_by(post, f"{url}/{way}", 0.05 if way == "silent" else 30))


@CLIENTS
def test_a_refused_connection_or_request_is_an_ordinary_error(post, url, refusing_url):
    for address in (refusing_url, f"{url}/402", f"{url}/500"):
        assert not is_outcome_unknown(raised_by(post, address, 30))


@CLIENTS
def test_a_retry_that_cannot_connect_does_not_hide_the_first_try(post, url, refusing_url):
    def pay():
        try:
            post(f"{url}/closed", 30)
        except Exception:
            post(refusing_url, 30)

    assert is_outcome_unknown(raised_by(pay))


def test_a_time_out_is_found_behind_the_tools_own_error_and_in_a_group():
    def pay():
        try:
            raise TimeoutError
        except TimeoutError:
            raise ValueError("the payment failed") from None

    assert is_outcome_unknown(raised_by(pay))
    assert is_outcome_unknown(ExceptionGroup("", [KeyError(), TimeoutError()]))
    assert not is_outcome_unknown(ExceptionGroup("", [KeyError(), ConnectionRefusedError()]))


def test_a_time_out_that_the_caller_was_handling_is_not_the_tools():
    try:
        raise TimeoutError
    except TimeoutError:
        assert not is_outcome_unknown(raised_by(int, "declined"))
