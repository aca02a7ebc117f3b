# SPDX-License-Identifier: MIT
"""What a server makes of messages that the remote driver would never send."""

import random
import re
import socket
import struct

import pytest
from harness import ROOT, eventually, nvcc
from serving import Server

CALLS = dict(re.findall(r"^(\w+)\(([^)]*)\)", (ROOT / "libgpurt/wire/calls.txt").read_text(), re.M))
FORMATS = {"u32": "I", "i32": "I", "u64": "Q", "Id": "Q", "Plane": "QQ", "Extent": "QQ",
           "Dimensions": "III", "Shape": "IIIII"}
INVALID_VALUE, INVALID_IMAGE, INVALID_HANDLE, NOT_SUPPORTED = 1, 200, 400, 801
OUT_OF_MEMORY, NO_BINARY_FOR_GPU = 2, 209
WAIT_32, WRITE_32 = 1, 2
AT_LEAST, EQUAL, ANY_BIT, NOT_ALL_BITS = range(4)
SHT_CUDA_INFO = 0x70000000
BYTES = 4096
KERNEL = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry k(.param .u32 x) { ret; }"


def field_types(call):
    return [field.split()[0] for field in CALLS[call].split(",") if field]


def framed(kind, body, tag=1, size=None):
    return struct.pack("<4I", len(body) if size is None else size, kind, tag, 0) + body


class Client:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), 60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def send(self, *call, tag=1):
        self.socket.sendall(self.frame(*call, tag=tag))

    @staticmethod
    def frame(call, *values, tag):
        """A structure's members are values of their own, and a sequence is bytes."""
        values, body = iter(values), b""
        for kind in field_types(call):
            if kind in FORMATS:
                body += struct.pack("<" + FORMATS[kind], *(next(values) for _ in FORMATS[kind]))
            else:
                data = next(values)
                body += struct.pack("<I", len(data) // (1 if kind == "Bytes" else 24)) + data
        return framed(list(CALLS).index(call), body, tag)

    def receive(self):
        """The result and the body, or None if the server has hung up."""
        try:
            while header := self.file.read(16):
                size, notice, _, result = struct.unpack("<4I", header)
                body = self.file.read(size)
                if notice == 0:
                    return result, body
        except ConnectionResetError:
            pass
        return None

    def result(self, *call):
        self.send(*call)
        return self.receive()[0]

    def get(self, *call):
        self.send(*call)
        result, body = self.receive()
        assert result == 0
        return int.from_bytes(body[:8], "little")


@pytest.fixture
def server(gpurt):
    return Server(gpurt)


def greeted(server):
    client = Client(server)
    client.get("Greet", Client(server).get("Greet", 0, b""), b"test")
    client.context = client.get("CreateContext")
    client.address = client.get("Allocate", client.context, BYTES)
    return client


def test_other_release_is_told_ours_and_dropped(gpurt, server):
    client = Client(server)
    client.send("Greet", 1, b"0.0.0")
    assert client.receive()[1].endswith(gpurt("--version").stdout.split()[1].encode())
    assert client.receive() is None
    assert "another release" in server.process.stderr.readline()


def test_client_refuses_another_release(gpurt):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        run = gpurt.start("run", "--", "true",
                          env={"GPURT_DRIVER": f"remote:tcp:127.0.0.1:{listener.getsockname()[1]}"})
        with listener.accept()[0] as connection:
            tag = struct.unpack_from("<4I", connection.recv(100))[2]
            connection.sendall(struct.pack("<4IQI", 17, 0, tag, 0, 1, 5) + b"9.9.9")
            assert "its release: 9.9.9" in run.communicate(timeout=60)[1]


@pytest.mark.parametrize("kind, body, size, cause", [
    (len(CALLS), b"", None, "does not exist"),
    (list(CALLS).index("Free"), b"1234567", None, "cut short"),
    (list(CALLS).index("Free"), b"123456789", None, "too long"),
    (list(CALLS).index("LoadModule"), b"12345678\xff\xff\xff\xff", None, "cut short"),
    (0, b"", 1 << 31, "larger than the limit"),
])
def test_broken_message_drops_the_client(server, kind, body, size, cause):
    client = greeted(server)
    client.socket.sendall(framed(kind, body, size=size))
    assert client.receive() is None
    assert any(cause in server.process.stderr.readline() for _ in range(2))


def test_handles_are_checked(server):
    client = greeted(server)
    event = client.get("CreateEvent", client.context, 0)
    assert client.result("AwaitStream", event) == INVALID_HANDLE
    assert client.result("AwaitStream", client.address) == INVALID_HANDLE
    assert client.result("DestroyEvent", event) == 0
    assert client.result("AwaitEvent", event) == INVALID_HANDLE
    assert client.result("MapControlPage", client.context) == NOT_SUPPORTED


def test_pointers_and_lengths_are_checked(server):
    client = greeted(server)
    stream, start = client.context, client.address
    for address, pitch, width, rows in [(start + 1, 0, BYTES, 1), (start - 1, 0, 1, 1),
                                        (start, BYTES, 1, 2), (start, 1 << 63, 1, 3),
                                        (start, 0, 1, 1 << 63), (start, 0, (1 << 64) - 1, 1)]:
        assert client.result("Read", stream, address, pitch, width, rows) == INVALID_VALUE
        assert client.result("Fill", stream, address, pitch, width, rows, 1, 0) == INVALID_VALUE
    assert client.result("Write", stream, start, 0, 8, 1, b"four") == INVALID_VALUE
    assert client.result("Free", start + 1) == INVALID_VALUE
    assert client.result("Read", stream, start, 0, BYTES, 1) == 0


def test_code_is_checked(server):
    client = greeted(server)
    fatbin = struct.pack("<IHHQ", 0xba55ed50, 1, 16, 1 << 30)
    wrapper = struct.pack("<IIQQ", 0x466243b1, 1, client.address, 0)
    for image in b"", b"\x7fELF", fatbin, wrapper, KERNEL + b"\0more":
        assert client.result("LoadModule", client.context, image) == INVALID_IMAGE
    function = client.get("GetFunction", client.get("LoadModule", client.context, KERNEL), b"k")
    launch = ("Launch", client.context, function, 1, 1, 1, 1, 1, 1, 0, 0)
    assert [client.result(*launch, bytes(size)) for size in (3, 4, 5)] == [1, 0, 1]


@pytest.mark.parametrize("relocatable", ["false", "true"])
def test_machine_code_must_hold_its_sections_but_not_its_variables(server, tmp_path, relocatable):
    (tmp_path / "k.cu").write_text("""__device__ char large[1 << 20];
        __global__ void k() { __shared__ volatile char s[40000]; large[threadIdx.x] = s[threadIdx.x]; }""")
    nvcc("-cubin", f"-rdc={relocatable}", tmp_path / "k.cu", "-o", tmp_path / "k.cubin").check_returncode()
    image = bytearray((tmp_path / "k.cubin").read_bytes())
    client = greeted(server)
    assert client.result("LoadModule", client.context, image) == NO_BINARY_FOR_GPU
    table, count = struct.unpack_from("<Q12xH", image, 40)
    info = next(header for header in range(table, table + 64 * count, 64)
                if struct.unpack_from("<I", image, header + 4) == (SHT_CUDA_INFO,))
    struct.pack_into("<Q", image, info + 32, len(image))
    assert client.result("LoadModule", client.context, image) == INVALID_IMAGE


def test_posted_failure_comes_with_the_next_wait(server):
    client = greeted(server)
    client.send("Fill", client.context, 1, 0, 1, 1, 1, 0, tag=0)
    assert client.result("GetMemoryInfo") == 0
    assert [client.result("AwaitContext", client.context) for _ in range(2)] == [INVALID_VALUE, 0]


def word_operation(kind, flags, address, value):
    return struct.pack("<IIQQ", kind, flags, address, value)


def test_word_operations_are_checked(server):
    client = greeted(server)
    start = client.address
    for wrong in [(99, 0, start), (WRITE_32, 0, start + 2), (WRITE_32, 0, start + BYTES),
                  (WRITE_32, 2, start), (WAIT_32, 4, start)]:
        batch = word_operation(WRITE_32, 0, start, 7) + word_operation(*wrong, 0)
        assert client.result("OperateOnWords", client.context, batch) == INVALID_VALUE, wrong
    assert client.get("Read", client.context, start, 0, 4, 1) >> 32 != 7


def test_client_that_goes_while_its_stream_waits_for_words_frees_all(gpurt, server):
    def used():
        return gpurt.vgpus()["default.0"]["memory_used"]

    client = greeted(server)
    client.get("Fill", client.context, client.address, 0, 4, 1, 1, 0)
    for comparison, value in [(EQUAL, 9), (AT_LEAST, 20), (AT_LEAST, 30), (EQUAL, 5), (ANY_BIT, 64),
                              (NOT_ALL_BITS, 0xffffffbf), (AT_LEAST, 3)]:
        client.get("OperateOnWords", client.context, word_operation(WAIT_32, comparison, client.address, value))
    assert not client.get("QueryStream", client.context) and used() > 0
    client.socket.shutdown(socket.SHUT_RDWR)
    eventually(lambda: not server.helpers())
    eventually(lambda: used() == 0)


def test_captures_hold_a_limited_number_of_calls(server):
    client = greeted(server)
    stream, event = client.get("CreateStream", client.context, 1, 0), client.get("CreateEvent", client.context, 0)
    record = client.frame("RecordEvent", stream, event, 0, tag=0)
    client.get("BeginCapture", stream)
    client.socket.sendall(record * ((1 << 20) - 1))
    assert [client.result("RecordEvent", stream, event, 0) for _ in range(2)] == [0, OUT_OF_MEMORY]
    client.get("EndCapture", stream)
    client.get("BeginCapture", stream)
    assert client.result("RecordEvent", stream, event, 0) == 0


@pytest.mark.parametrize("seed", range(3))
def test_random_calls_are_all_answered(server, seed):
    choose = random.Random(seed).choice
    client = greeted(server)
    numbers = [0, 1, 1, 1, 2, 4, 32, BYTES, 1 << 31, (1 << 64) - 1]
    ids, addresses = [client.context], [client.address]
    calls = [call for call in CALLS if call not in ("Greet", "RaiseLimit")]
    succeeded = set()
    for _ in range(3000):
        call, values = choose(calls), []
        for kind in field_types(call):
            if kind == "Id":
                values.append(choose(ids[-12:] + [client.context] * 4))
            elif kind == "Plane":
                values += [choose(addresses) + choose([0, 0, 4, BYTES]), choose(numbers)]
            elif kind in FORMATS:
                values += [choose(numbers) % (1 << 8 * struct.calcsize(c)) for c in FORMATS[kind]]
            elif kind == "Bytes":
                values.append(choose([b"", b"k", b"four", KERNEL]))
            else:  # a write; a wait might never end
                values.append(word_operation(choose([2, 5, 99]), 0, choose(addresses), 1))
        # Those would take long, or end all the rest.
        if ((call == "Launch" and max(values[2:5]) > 4) or (call == "Allocate" and values[1] > BYTES)
                or (call == "DestroyContext" and values[0] == client.context)):
            continue
        client.send(call, *values)
        result, body = client.receive()
        if result == 0:
            succeeded.add(call)
            if call in ("CreateContext", "CreateStream", "CreateEvent", "LoadModule", "GetFunction",
                        "EndCapture", "Instantiate", "Allocate"):
                (addresses if call == "Allocate" else ids).append(int.from_bytes(body[:8], "little"))
    assert len(succeeded) > len(calls) / 2
