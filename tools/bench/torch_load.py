# SPDX-License-Identifier: MIT
"""An ordinary PyTorch program that loads a GPU. It knows nothing of gpurt.

    torch_load.py train SECONDS [START]   ResNet-50 training steps, batch 128, back to back
    torch_load.py infer SECONDS [START]   ResNet-50 inference, batch 1, one CUDA graph replay every 10 ms
    torch_load.py eager SECONDS [START]   the same inference, eager and back to back (launch-bound)

START is a Unix time at which to begin, to line several processes up. Prints one JSON line.
"""
import json
import sys
import time

import torch
import torchvision

mode, seconds = sys.argv[1], float(sys.argv[2])
start = float(sys.argv[3]) if len(sys.argv) > 3 else 0.0
torch.manual_seed(0)
torch.cuda.set_stream(torch.cuda.Stream())
model = torchvision.models.resnet50().cuda()
images = torch.randn(128 if mode == "train" else 1, 3, 224, 224, device="cuda")

if mode == "train":
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(images).float().square().mean()
        loss.backward()
        optimizer.step()
else:
    model.eval()
    torch.set_grad_enabled(False)

    def step() -> None:
        model(images)

for _ in range(3):
    step()
torch.cuda.synchronize()
if mode == "infer":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    step = graph.replay
    step()
    torch.cuda.synchronize()

late = 0 < start < time.time()
time.sleep(max(0.0, start - time.time()))
period = 0.010 if mode == "infer" else 0.0
begin = release = time.time()
took = []
while time.time() < begin + seconds:
    while time.time() < release:
        pass
    t = time.perf_counter()
    step()
    torch.cuda.current_stream().synchronize()
    took.append((time.perf_counter() - t) * 1e6)
    release = max(release + period, time.time())
took.sort()
print(json.dumps({"mode": mode, "steps_per_s": round(len(took) / (time.time() - begin), 2),
                  "p50_us": round(took[len(took) // 2]), "p99_us": round(took[len(took) * 99 // 100]),
                  "late": late}))
