# SPDX-License-Identifier: MIT
"""Prints, as JSON, what libnvidia-ml.so.1 says of each device."""

import json
from ctypes import (CDLL, Structure, byref, c_char_p, c_uint, c_uint64, c_void_p,
                    create_string_buffer, sizeof)

nvml = CDLL("libnvidia-ml.so.1")
nvml.nvmlErrorString.restype = c_char_p


def structure(**fields):
    return type("Structure", (Structure,), {"_fields_": list(fields.items())})


Memory = structure(total=c_uint64, free=c_uint64, used=c_uint64)
Memory2 = structure(version=c_uint, total=c_uint64, reserved=c_uint64, free=c_uint64, used=c_uint64)
Process = structure(pid=c_uint, used=c_uint64)
Process2 = structure(pid=c_uint, used=c_uint64, gpu_instance=c_uint, compute_instance=c_uint)
Rates = structure(gpu=c_uint, memory=c_uint)
Sample = structure(pid=c_uint, time=c_uint64, sm=c_uint, memory=c_uint, enc=c_uint, dec=c_uint)


def outcome(name, *arguments):
    return nvml.nvmlErrorString(getattr(nvml, name)(*arguments)).decode()


def call(name, *arguments):
    if (text := outcome(name, *arguments)) != "Success":
        raise SystemExit(f"{name}: {text}")


def record(name, device, value):
    call(name, device, byref(value))
    return {field: getattr(value, field) for field, _ in value._fields_ if field != "version"}


def text(name, device):
    buffer = create_string_buffer(96)
    call(name, device, buffer, len(buffer))
    return buffer.value.decode()


def processes(name, device, item):
    count = c_uint(0)
    asked = outcome(name, device, byref(count), None)
    assert asked == ("Insufficient Size" if count.value else "Success")
    items = (item * count.value)()
    call(name, device, byref(count), items)
    return {process.pid: process.used for process in items}


def samples(device):
    items, count = (Sample * 16)(), c_uint(16)
    found = outcome("nvmlDeviceGetProcessUtilization", device, items, byref(count), c_uint64(0))
    return {item.pid: item.sm for item in items[:count.value]} if found == "Success" else found


def describe(index):
    device, again = c_void_p(), c_void_p()
    call("nvmlDeviceGetHandleByIndex_v2", index, byref(device))
    uuid = text("nvmlDeviceGetUUID", device)
    call("nvmlDeviceGetHandleByUUID", uuid.encode(), byref(again))
    assert again.value == device.value
    return {
        "name": text("nvmlDeviceGetName", device),
        "uuid": uuid,
        "memory": record("nvmlDeviceGetMemoryInfo", device, Memory()),
        "memory_v2": record("nvmlDeviceGetMemoryInfo_v2", device,
                            Memory2(sizeof(Memory2) | 2 << 24)),
        "processes": [
            processes("nvmlDeviceGetComputeRunningProcesses" + version, device, item)
            for version, item in (("", Process), ("_v2", Process2), ("_v3", Process2))],
        "graphics": processes("nvmlDeviceGetGraphicsRunningProcesses_v3", device, Process2),
        "busy": record("nvmlDeviceGetUtilizationRates", device, Rates())["gpu"],
        "busy_by_pid": samples(device),
        "power": outcome("nvmlDeviceGetPowerUsage", device, byref(c_uint())),
        "null": outcome("nvmlDeviceGetMemoryInfo", device, None),
        "short": outcome("nvmlDeviceGetName", device, create_string_buffer(2), 2),
    }


count = c_uint()
assert outcome("nvmlDeviceGetCount_v2", byref(count)) == "Uninitialized"
call("nvmlInit_v2")
call("nvmlDeviceGetCount_v2", byref(count))
assert outcome("nvmlDeviceGetHandleByIndex_v2", count, byref(c_void_p())) == "Invalid Argument"
print(json.dumps([describe(index) for index in range(count.value)]))
call("nvmlShutdown")
