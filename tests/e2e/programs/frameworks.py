# SPDX-License-Identifier: MIT
"""frameworks.py NAME: uses a GPU through one framework, and prints a digest of the results."""

import ctypes
import hashlib
import os
import sys
import tempfile

os.environ.update(CUBLAS_WORKSPACE_CONFIG=":4096:8", XLA_PYTHON_CLIENT_PREALLOCATE="false",
                  NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", HF_HUB_OFFLINE="1",
                  OMP_NUM_THREADS="1")
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def seeded_torch():
    import torch

    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    return torch


def convnet(torch):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3),
                         nn.ReLU(), nn.Flatten(), nn.Linear(32 * 28 * 28, 10)).cuda()


def train(torch, batches):
    model = convnet(torch)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    losses = []
    for images in batches:
        optimizer.zero_grad()
        loss = model(images.cuda(non_blocking=True)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@program
def training():
    torch = seeded_torch()
    return train(torch, torch.randn(40, 64, 3, 32, 32))


@program
def inference():
    torch = seeded_torch()
    model = convnet(torch).eval()
    with torch.no_grad():
        return [model(images.cuda()).tolist() for images in torch.randn(100, 1, 3, 32, 32)]


@program
def data_loader():
    torch = seeded_torch()
    torch.ones(1, device="cuda").item()  # so that the workers are forked from a tenant
    loader = torch.utils.data.DataLoader(torch.randn(1024, 3, 32, 32), batch_size=32, num_workers=3,
                                         pin_memory=True, multiprocessing_context="fork")
    return train(torch, loader)


@program
def expandable_segments():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    torch = seeded_torch()
    losses = train(torch, (torch.randn(16 * size, 3, 32, 32) for size in range(1, 20)))
    assert any(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    torch.cuda.empty_cache()
    return losses


@program
def cuda_graphs():
    torch = seeded_torch()
    torch.set_grad_enabled(False)
    model, images = convnet(torch).eval(), torch.zeros(8, 3, 32, 32, device="cuda")
    model(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = model(images)
    results = []
    for batch in torch.randn(50, *images.shape):
        images.copy_(batch)
        graph.replay()
        results.append(output.tolist())
    return results


@program
def compiled():
    torch = seeded_torch()
    function = torch.compile(lambda x: (x.sin() * 3 + x).relu() @ x, mode="reduce-overhead")
    return [function(x.cuda()).sum().item() for x in torch.randn(10, 256, 256)]


def double(tensor):
    import torch

    tensor.mul_(2)
    torch.cuda.synchronize()


@program
def shared_tensor():
    torch = seeded_torch()
    tensor = torch.arange(1000, device="cuda")
    child = torch.multiprocessing.get_context("spawn").Process(target=double, args=(tensor,))
    child.start()
    child.join()
    assert tensor.tolist() == list(range(0, 2000, 2))
    return tensor.tolist()


@program
def transformer():
    torch = seeded_torch()
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.use_deterministic_algorithms(False)  # generation sums integers in a way that it forbids
    config = GPT2Config(vocab_size=256, n_embd=128, n_layer=4, n_head=4, bos_token_id=0,
                        eos_token_id=0, initializer_range=0.5)
    prompt = torch.tensor([list(b"Once upon a time")], device="cuda")
    model = GPT2LMHeadModel(config).cuda().eval()
    return bytes(model.generate(prompt, min_new_tokens=64, max_new_tokens=64)[0].tolist())


@program
def jax():
    import jax
    import jax.numpy as jnp

    assert jax.default_backend() == "gpu"
    step = jax.jit(lambda x: jnp.sort((jnp.cumsum(x, axis=0) * 7 + x.T) % 1009, axis=1))
    x = jnp.arange(256 * 256).reshape(256, 256)
    for _ in range(50):
        x = step(x)
    return x.tolist()


@program
def triton():
    torch = seeded_torch()
    global tl
    import triton
    import triton.language as tl

    @triton.jit
    def square(data):
        at = data + tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(at, tl.load(at) * tl.load(at) % 1009 + 1)

    data = torch.arange(1 << 16, device="cuda")
    for _ in range(50):
        square[(256,)](data)
    return data.tolist()


@program
def cupy():
    import cupy

    x = cupy.arange(128 * 128, dtype=cupy.float64).reshape(128, 128) % 17
    return cupy.fft.fft(x @ x).real.tolist(), cupy.sort(x.ravel()).tolist()


@program
def numba():
    import numpy

    # Some releases of numba-cuda fail to import without names that NumPy has since removed.
    numpy.row_stack, numpy.trapz, numpy.in1d = numpy.vstack, numpy.trapezoid, numpy.isin
    from numba import cuda

    @cuda.jit
    def scramble(data):
        data[cuda.grid(1)] = (data[cuda.grid(1)] * 31 + 7) % 1009

    data = cuda.to_device(numpy.arange(1 << 16))
    for _ in range(50):
        scramble[256, 256](data)
    return data.copy_to_host().tolist()


@program
def nccl():
    torch = seeded_torch()
    with tempfile.TemporaryDirectory() as directory:
        torch.distributed.init_process_group("nccl", f"file://{directory}/store", rank=0,
                                             world_size=1)
        tensor = torch.arange(4096, device="cuda")
        torch.distributed.all_reduce(tensor)
        result = tensor.tolist()
        torch.distributed.destroy_process_group()
    return result


@program
def nccl_by_ctypes():
    torch = seeded_torch()
    library, pointer = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p
    source = torch.arange(4096, dtype=torch.int32, device="cuda")
    target, communicator = torch.zeros_like(source), pointer()
    int32, total = 2, 0
    assert library.ncclCommInitAll(ctypes.byref(communicator), 1, None) == 0
    assert library.ncclAllReduce(pointer(source.data_ptr()), pointer(target.data_ptr()),
                                 ctypes.c_size_t(4096), int32, total, communicator, pointer()) == 0
    assert target.tolist() == source.tolist()
    return target.tolist()


if __name__ == "__main__":
    print(hashlib.sha256(repr(PROGRAMS[sys.argv[1]]()).encode()).hexdigest())
