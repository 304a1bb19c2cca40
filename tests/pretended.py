"""A GPU where there is none. Tensors stay on the CPU, and are as strict about their device as CUDA's are.

`python -m pretended ARGUMENTS` runs grouprw with the GPUs that CUDA_VISIBLE_DEVICES names.
"""

import os
from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
ACROSS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "is_set_to"}
"""These take tensors of two devices."""


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "pretended", False)


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def placed(result, gpu):
    for tensor in tensors_in(result) if gpu else ():
        tensor.untyped_storage().pretended = True
    return result


def is_gpu(device):
    return on_gpu(device) if isinstance(device, Tensor) else isinstance(device, int) or "cuda" in str(device)


class Pretended(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()
        """On the GPU, by the function's name and whether gradients were on."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__":
            return self.attribute(func, args[0])
        if name in ("to", "cuda", "cpu", "type_as"):
            return self.moved(name, args[0], list(args[1:]), kwargs)
        if name == "_parse_to":
            return func(*args, **kwargs)
        inputs = list(tensors_in([args, kwargs]))
        gpu = any(map(on_gpu, inputs))
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first")
        if name in ("__getitem__", "__setitem__", "index_put_", "index_put"):
            return self.indexed(func, *args, **kwargs)
        if kwargs.get("device") is not None:
            gpu, kwargs["device"] = is_gpu(kwargs["device"]), CPU
        elif name == "tensor":
            gpu = isinstance(args[0], Tensor) and gpu
        elif name in ACROSS or name.startswith("new_"):
            gpu = name != "__set__" and on_gpu(args[0])
        elif gpu and any(tensor.ndim and not on_gpu(tensor) for tensor in inputs):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")
        elif gpu and name.endswith("_") and not name.endswith("__") and isinstance(args[0], Tensor):
            assert on_gpu(args[0]), f"{name} writes a result from cuda:0 into a tensor on cpu"
        if gpu and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name}: expected a 'cuda' device type for generator but found 'cpu'")
        self.calls[name, torch.is_grad_enabled()] += gpu
        result = func(*args, **kwargs)
        if name == "as_tensor" and result is args[0] and on_gpu(result) != gpu:
            result = result.clone()
        return placed(result, gpu)

    def attribute(self, func, tensor):
        name, gpu = getattr(func.__self__, "__name__", ""), on_gpu(tensor)
        pretence = {"device": GPU, "is_cuda": True, "is_cpu": False}
        return pretence[name] if gpu and name in pretence else placed(func(tensor), gpu)

    def moved(self, name, tensor, args, kwargs):
        device = {"cuda": GPU, "cpu": CPU}.get(name, kwargs.pop("device", None))
        if args and isinstance(args[0], Tensor):
            device, args[0] = args[0], args[0].dtype
        elif args and not isinstance(args[0], torch.dtype):
            device = args.pop(0) or device
        gpu = on_gpu(tensor) if device is None else is_gpu(device)
        result = tensor.to(CPU, *args, **kwargs)
        return placed(result.clone() if result is tensor and gpu != on_gpu(tensor) else result, gpu)

    def indexed(self, func, tensor, index, *value, **kwargs):
        """An index may be on the CPU, and a value for a plain slice is copied across."""
        indices, gpu = [each for each in tensors_in(index) if each.ndim], on_gpu(tensor)
        if not gpu and any(map(on_gpu, indices)):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        if indices and any(each.ndim and on_gpu(each) != gpu for each in tensors_in(value)):
            raise RuntimeError("index_put: expected all tensors to be on the same device, but found cuda:0 and cpu")
        return placed(func(tensor, index, *value, **kwargs), gpu)


@contextmanager
def pretended_gpus(count=1, bf16=True):
    answers = {"is_available": True, "device_count": count, "current_device": 0, "is_bf16_supported": bf16}
    answers |= {"get_device_capability": (8 if bf16 else 7, 0), "get_device_name": "pretended", "get_rng_state_all": []}
    answers |= {"max_memory_allocated": 0, "is_current_stream_capturing": False}
    answers |= dict.fromkeys(["set_device", "set_rng_state_all", "empty_cache", "synchronize", "manual_seed_all"])
    start = torch.autocast.__init__

    def autocast(self, device_type, *args, **kwargs):
        start(self, "cpu", *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch, Pretended() as mode:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.autocast, "__init__", autocast)
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        yield mode


if __name__ == "__main__":
    from grouprw.cli.main import main

    with pretended_gpus(len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))):
        main()
