"""What ordinary programs do, all of which must work in a trial."""

import asyncio
import multiprocessing
import os
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

os.chdir(tempfile.mkdtemp())
Path.home().joinpath(".settings").write_text("x")
Path(os.devnull).write_text("x")
sqlite3.connect("data.db").execute("create table t (x)")

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]

primary, secondary = os.openpty()
os.write(secondary, b"x")
assert os.read(primary, 1) == b"x"

with (
    socket.create_server("own.sock", family=socket.AF_UNIX) as server,
    socket.socket(socket.AF_UNIX) as client,
):
    client.connect("own.sock")
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"

with socket.create_server(("127.0.0.1", 0)) as server:
    address = server.getsockname()
    with socket.create_connection(address) as client:
        assert os.get_blocking(client.fileno())
    asyncio.run(asyncio.open_connection(*address))
with socket.socket() as client:
    assert client.connect_ex(address) != 0

subprocess.run("git init -q && git commit -q --allow-empty -m first", shell=True, check=True)
print("worked")
