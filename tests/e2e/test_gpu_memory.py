# SPDX-License-Identifier: MIT
"""Quotas on a real GPU, held against the card's own figures."""

import importlib.util
import json
import subprocess
import sys

import pytest
from allocator import OutOfMemory, Vgpu
from harness import MIB

pytestmark = pytest.mark.gpu

QUOTA = 4096 * MIB


@pytest.fixture
def vgpu(gpurt):
    return Vgpu(gpurt, "v", "--memory", "4g")


def first_report(gpurt, module, source, env=None):
    """Runs Python in the vGPU until it calls report(), and leaves it alive there."""
    if not importlib.util.find_spec(module):
        pytest.skip(f"needs {module}")
    prelude = "import json\ndef report(**facts): print(json.dumps(facts), flush=True); input()\n"
    process = gpurt.start("run", "--vgpu", "v", "--", sys.executable, "-c", prelude + source,
                          stdin=subprocess.PIPE, env=env)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return json.loads(line)


def test_nvidia_smi_shows_the_vgpu(gpurt, vgpu):
    vgpu.tenant().plain(1024 * MIB)
    Vgpu(gpurt, "other").tenant().plain(512 * MIB)
    used = vgpu.used() // MIB
    smi = ["run", "--vgpu", "v", "--", "nvidia-smi"]
    query = ["--query-gpu=memory.total,memory.used", "--format=csv,noheader,nounits"]
    assert gpurt(*smi, *query).stdout.split() == ["4096,", str(used)]
    assert f"{used}MiB / 4096MiB" in " ".join(gpurt(*smi).stdout.split())


FILL_WITH_TORCH = """
import torch
convolution = torch.nn.Conv2d(16, 16, 3).cuda()
work = lambda: convolution(torch.ones(4, 16, 64, 64, device="cuda")).sum().item()
before = work()

def fill():
    held = []
    for size in 256 << 20, 20 << 20, 1 << 20:
        try:
            while True:
                held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError as error:
            message = str(error)
    return held, message

fill()
carried_on = work() == before
held, message = fill()
report(carried_on=carried_on, message=message, held=sum(map(len, held)),
       totals=[torch.cuda.mem_get_info()[1], torch.cuda.get_device_properties(0).total_memory])
"""


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True", "backend:cudaMallocAsync"])
def test_pytorch_with_cudnn_fills_the_quota_and_carries_on(gpurt, vgpu, allocator):
    facts = first_report(gpurt, "torch", FILL_WITH_TORCH, {"PYTORCH_CUDA_ALLOC_CONF": allocator})
    assert facts["totals"] == [QUOTA, QUOTA]
    assert "4.00 GiB" in facts["message"]
    assert facts["carried_on"]
    assert facts["held"] > QUOTA * 3 // 4
    assert QUOTA - 64 * MIB <= vgpu.card_bytes() == vgpu.used() <= QUOTA


def test_the_preallocation_of_jax_fits(gpurt, vgpu):
    facts = first_report(gpurt, "jax", """
import jax
total = float(jax.numpy.ones(1 << 20).sum())
report(total=total, limit=jax.devices("gpu")[0].memory_stats()["bytes_limit"])
""", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"})
    assert facts["total"] == 1 << 20
    assert QUOTA // 2 < facts["limit"] <= vgpu.card_bytes() <= QUOTA


def test_odd_sizes_cost_what_the_card_takes(vgpu):
    tenant = vgpu.tenant()
    sizes = [1, 700 << 10, MIB, MIB + 1, 3 * MIB, 4096, 2 * MIB + 1, 33 * MIB] * 3
    addresses = [tenant.plain(size) for size in sizes]
    assert vgpu.used() == vgpu.card_bytes()
    for address in addresses[::2]:
        tenant.free(address)
    tenant.memory_info()
    assert vgpu.used() == vgpu.card_bytes()


def test_a_pool_whose_idle_memory_is_in_pieces_stays_within_the_quota(vgpu):
    tenant = vgpu.tenant()
    base = vgpu.leave_room(256 * MIB)
    addresses = [tenant.pooled(16 * MIB) for _ in range(16)]
    for address in addresses[::2]:
        tenant.free_async(address)
    with pytest.raises(OutOfMemory):
        tenant.pooled(96 * MIB)
    assert vgpu.used() == vgpu.card_bytes() == base + 256 * MIB


def test_the_padding_of_an_array_counts(vgpu):
    tenant = vgpu.tenant()
    base = vgpu.leave_room(64 * MIB)
    with pytest.raises(OutOfMemory):
        tenant.thin_array(2048)
    assert vgpu.used() == vgpu.card_bytes() == base


def test_a_context_that_was_current_before_it_was_made_is_measured(vgpu):
    tenant = vgpu.tenant()
    tenant.release_primary()
    assert vgpu.used() == 0
    tenant.retain_primary()
    assert vgpu.used() == vgpu.card_bytes()


def test_a_limit_that_passes_the_quota_is_refused(vgpu):
    tenant = vgpu.tenant()
    with pytest.raises(OutOfMemory):
        tenant.set_stack(128 << 10)
    assert vgpu.used() == vgpu.card_bytes() <= QUOTA


@pytest.mark.parametrize("make", ["retain_primary", "create_context"])
def test_a_context_that_passes_the_quota_is_refused(gpurt, make):
    vgpu = Vgpu(gpurt, "v", "--memory", "16m")
    tenant = vgpu.tenant(context=False)
    with pytest.raises(OutOfMemory):
        getattr(tenant, make)()
    assert vgpu.used() == 0
    assert "no room for another CUDA context" in tenant.finish()


def test_the_overhead_is_measured_in_a_pid_namespace(vgpu):
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*apart, "true"], check=False).returncode:
        pytest.skip("may not make a pid namespace")
    vgpu.tenant(wrapper=apart)
    assert vgpu.used() == vgpu.card_bytes()
