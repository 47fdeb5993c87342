from types import SimpleNamespace

import torch

current_platform = SimpleNamespace(
    # It is "" for the GPU build on a machine with no GPU.
    device_type="cpu",
    supported_dtypes=[torch.bfloat16, torch.float16, torch.float32],
)
