import torch

from tests.support.tiny import tiny_model

DOWN, QUERY = "model.layers.1.mlp.down_proj.weight", "model.layers.0.self_attn.q_proj.weight"


def calm_model(model_type="llama", **overrides):
    """One whose divergence grows smoothly with a change."""
    return tiny_model(model_type, **{"initializer_range": 0.1} | overrides)


@torch.no_grad()
def rounded(model, bits):
    """`bits` maps names of tensors to the bits that their rows keep. The rest keep 8."""
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            step = weight.abs().amax(-1, keepdim=True) / (2 ** (bits.get(name, 8) - 1) - 1)
            weight.copy_((weight / step.clamp(min=1e-9)).round() * step)
    return model


def names(found):
    return [each["name"] for each in found["tensors"]]
