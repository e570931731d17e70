"""Bad servers and bad lines to a good one. Each argument is PORT:KIND:NUMBER."""

import asyncio
import contextlib
import os
import socket
import struct
import sys
from functools import partial

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


async def repeat(writer: Writer, data: bytes, pause: float) -> None:
    while True:
        writer.write(data)
        await writer.drain()
        await asyncio.sleep(pause)


async def relay(reader: Reader, writer: Writer, limit: int) -> None:
    while limit and (data := await reader.read(min(limit, 65536))):
        limit -= len(data)
        writer.write(data)
        await writer.drain()


async def cut(kind: str, limit: int, reader: Reader, writer: Writer) -> None:
    """Passes on the first `limit` bytes of this host's sshd."""
    from_sshd, to_sshd = await asyncio.open_connection("127.0.0.1", 22)
    up = asyncio.create_task(relay(reader, to_sshd, sys.maxsize))
    down = asyncio.create_task(relay(from_sshd, writer, limit))
    await asyncio.wait([up, down], return_when=asyncio.FIRST_COMPLETED)
    if kind == "stall":
        await asyncio.wait([up])
    elif kind == "reset":
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    to_sshd.close()


async def serve(kind: str, number: int, reader: Reader, writer: Writer) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        match kind:
            case "silent":
                await reader.read()
            case "drip":
                writer.write(b"SSH-2.0-slow\r\n\0\0\x7f\xfc")
                await repeat(writer, b"\4", 0.2)
            case "banner":
                await repeat(writer, b"\x1b[2Jwelcome\r\n" * 4096, 0)
            case "binary":
                await repeat(writer, os.urandom(65536), 0)
            case "ignores":
                writer.write(b"SSH-2.0-chatty\r\n")
                await repeat(writer, (b"\0\0\0\x0c\x06\x02" + bytes(10)) * 64, 0.001)
            case "http":
                writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
                await repeat(writer, b"[" * number, 0 if number > 1 else 0.2)
            case _:
                await cut(kind, number, reader, writer)


async def main() -> None:
    for argument in sys.argv[1:]:
        port, kind, number = argument.split(":")
        await asyncio.start_server(partial(serve, kind, int(number)), "0.0.0.0", int(port))
    await asyncio.Event().wait()


asyncio.run(main())
