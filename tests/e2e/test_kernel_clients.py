# SPDX-License-Identifier: MIT
"""The example's ciphers through AF_ALG, and other jobs of modules, run by `gpurt executor`.

test_under_module.py runs this file in a guest that has the modules.
"""

import errno
import os
import random
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import BUILD, ROOT, TIMEOUT_S, USE_MODULE, eventually

AES_PTX = ROOT / "tools/examples/aes/aes.ptx"
TEST_PTX = ROOT / "tests/cuda/executor/kernels.ptx"
TIMEOUT_MS = Path("/sys/module/gpurt_aes/parameters/timeout_ms")
PATIENT_MS = 600_000  # longer than any wait here, so an error that comes has come promptly

# SP 800-38A, appendix F: the key, and the first two blocks of the ECB and the CTR example.
PLAIN = bytes.fromhex("6bc1bee22e409f96e93d7e117393172a ae2d8a571e03ac9c9eb76fac45af8e51")
COUNTER = bytes(range(0xF0, 0x100))
SP_800_38A = [
    ("2b7e151628aed2a6abf7158809cf4f3c",
     "3ad77bb40d7a3660a89ecaf32466ef97 f5d3d58503b9699de785895a96fdbaaf",
     "874d6191b620e3261bef6864990db6ce 9806f66b7970fdff8617187bb9fffdff"),
    ("8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b",
     "bd334f1d6e45f25ff712a214571fa5cc 974104846d0ad3ad7734ecb3ecee4eef",
     "1abc932417521ca24f2b0459fe7e6e0b 090339ec0aa6faefd5ccc2c6f4ce8e94"),
    ("603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4",
     "f3eed1bdb5d2a03c064b5a7e3db181f8 591ccb10d410ed26dc5ba74a31362870",
     "601ec313775789a5b7a7f504bbf3d228 f443e3ca4d62b59aca84e990cacaf5c5"),
]
# FIPS 197, appendix C, by the key's length.
FIPS_197 = {
    16: "69c4e0d86a7b0430d8cdb78070b4c55a",
    24: "dda97ca4864cdfe06eaf70a0ec0d7191",
    32: "8ea2b7ca516745bfeafc49904b496089",
}


def crypt(name, key, data, iv=None, decrypt=False, piece=1 << 16):
    """Each piece is one request, which goes on from the last one's IV."""
    with socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET) as cipher:
        cipher.bind(("skcipher", name))
        cipher.setsockopt(socket.SOL_ALG, socket.ALG_SET_KEY, key)
        with cipher.accept()[0] as session:
            session.settimeout(TIMEOUT_S)
            op = socket.ALG_OP_DECRYPT if decrypt else socket.ALG_OP_ENCRYPT
            session.sendmsg_afalg(op=op, flags=socket.MSG_MORE, **({"iv": iv} if iv else {}))
            result = b""
            while data:
                part, data = data[:piece], data[piece:]
                session.sendall(part, socket.MSG_MORE if data else 0)
                result += session.recv(len(part))
            return result


def error_of(function, *args):
    with pytest.raises(OSError) as raised:
        function(*args)
    return raised.value.errno


def encrypt_a_block():
    return crypt("ecb-aes-gpurt", bytes(range(16)), bytes(range(0, 256, 17))).hex()


def first_word(client):
    """Waits for the job."""
    return struct.unpack("I", client.read(4))[0]


@pytest.fixture
def modules(gpurt):
    if not USE_MODULE:
        pytest.skip("needs gpurt.ko; test_under_module.py runs it in a guest")
    subprocess.run(["insmod", "/run/client.ko"], check=True)
    subprocess.run(["insmod", "/run/gpurt_aes.ko", "vgpu=crypto", "job_kib=4",
                    f"timeout_ms={PATIENT_MS}"], check=True)
    gpurt("create", "crypto")
    yield
    for executor in gpurt.processes:
        executor.kill()  # the client waits for its jobs before it unloads
    subprocess.run(["rmmod", "gpurt_aes", "client"], check=True)


@pytest.fixture
def submit(modules):
    """tests/kselftest/client/client.c says how arguments are written."""
    with ExitStack() as files:
        def one_job(kernel, arguments=""):
            client = files.enter_context(open("/dev/gpurt_client", "r+b", buffering=0))
            client.write(f"1 crypto {kernel} 1 {PATIENT_MS} {arguments}".encode())
            return client

        yield one_job


def start_executor(gpurt):
    executor = gpurt.start("executor", "--vgpu", "crypto", AES_PTX, TEST_PTX)
    assert executor.stderr.readline() == "gpurt-executor: serving vGPU crypto\n"
    return executor


def test_cipher_is_right_and_charged_to_its_vgpu(gpurt, modules):
    start_executor(gpurt)
    before = gpurt.vgpus()["crypto"]

    for size, cipher in FIPS_197.items():
        key, plain = bytes(range(size)), bytes(range(0, 256, 17))
        assert crypt("ecb-aes-gpurt", key, plain).hex() == cipher
        assert crypt("ecb-aes-gpurt", key, bytes.fromhex(cipher), decrypt=True) == plain
    for vector in SP_800_38A:
        key, ecb, ctr = map(bytes.fromhex, vector)
        for name, iv, cipher in ("ecb-aes-gpurt", None, ecb), ("ctr-aes-gpurt", COUNTER, ctr):
            assert crypt(name, key, PLAIN, iv) == cipher
            assert crypt(name, key, cipher, iv, decrypt=True) == PLAIN

    # Jobs have 4 KiB here. The counters carry into their upper half, or wrap, within a request.
    seeded = random.Random(7)
    cases = []
    for index, size in enumerate([1, 15, 17, 1023, 4095, 4097, 9001]):
        key, data = seeded.randbytes([16, 24, 32][index % 3]), seeded.randbytes(size)
        iv = (seeded.randbytes(8) if index % 2 else b"\xff" * 8) + b"\xff" * 7 + b"\xc0"
        cases += [("ctr", key, data, iv, False), ("ctr", key, data, iv, True, 2048)]
        blocks = data + bytes(-size % 16)
        cases += [("ecb", key, blocks, None, decrypt) for decrypt in (False, True)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: crypt(f"{case[0]}-aes-gpurt", *case[1:]), cases))
    assert results == [crypt(f"{mode}(aes)", *rest) for mode, *rest in cases]

    assert error_of(crypt, "ecb-aes-gpurt", bytes(16), bytes(17)) == errno.EINVAL
    assert error_of(crypt, "ecb-aes-gpurt", bytes(20), bytes(16)) == errno.EINVAL

    after = gpurt.vgpus()
    for counter in "gpu_time_ns", "copy_time_ns":
        assert after["crypto"][counter] > before[counter]
        assert after["default.0"][counter] == 0
    assert after["crypto"]["memory_used"] >= 4 << 20


def test_failures_are_errors_and_the_executor_outlives_a_fault(gpurt, submit):
    assert error_of(encrypt_a_block) == errno.ENXIO
    # Those who ask for plain AES do not get it.
    assert crypt("ctr(aes)", bytes.fromhex(SP_800_38A[0][0]), PLAIN, COUNTER) == bytes.fromhex(
        SP_800_38A[0][2])

    executor = start_executor(gpurt)
    assert error_of(first_word, submit("missing")) == errno.ENOENT
    assert error_of(first_word, submit("add", "3:4:0")) == errno.EINVAL
    faulty, behind = (submit("add", f"0:4:5 3:4:0 0:8:{at}") for at in (1 << 44, 0))
    assert error_of(first_word, faulty) == errno.EFAULT
    assert first_word(behind) == 0x03020100 + 5

    executor.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, executor.pid, os.WSTOPPED)
    TIMEOUT_MS.write_text("100")
    assert error_of(encrypt_a_block) == errno.ETIMEDOUT
    TIMEOUT_MS.write_text(str(PATIENT_MS))
    executor.send_signal(signal.SIGCONT)
    assert encrypt_a_block() == FIPS_197[16]

    endless, waiting = submit("spin"), submit("nothing")
    eventually(lambda: gpurt.vgpus()["crypto"]["contexts"][0]["state"] != "idle")
    executor.kill()
    assert error_of(first_word, endless) == error_of(first_word, waiting) == errno.EPIPE
    assert error_of(encrypt_a_block) == errno.ENXIO


def test_executor_says_why_it_cannot_serve(gpurt, modules):
    missing = gpurt("executor", "--vgpu", "crypto", "/nowhere.ptx", check=False)
    assert missing.returncode == 1 and "cannot load /nowhere.ptx" in missing.stderr

    command = ["setpriv", "--bounding-set=-sys_admin", BUILD / "bin/gpurt", "executor", "--vgpu",
               "crypto", AES_PTX]
    weak = subprocess.run(command, env=gpurt.env, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert weak.returncode == 1 and "needs CAP_SYS_ADMIN" in weak.stderr
    assert error_of(encrypt_a_block) == errno.ENXIO


@pytest.mark.skipif(USE_MODULE, reason="needs gpurtd")
def test_executor_needs_the_module(gpurt):
    run = gpurt("executor", "--vgpu", "default.0", AES_PTX, check=False)
    assert run.returncode == 1 and "need gpurt.ko" in run.stderr
