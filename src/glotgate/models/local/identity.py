"""What a loaded model is, from its content alone: never from a name, a path or a time."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from glotgate.hashing import file_digests, fingerprint
from glotgate.models.interface import ModelInfo
from glotgate.models.local import architecture
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.file_identity import adapter_settings, without_incidentals
from glotgate.models.local.loading import Loaded
from glotgate.models.local.weight_samples import rounding_of, sample_of
from glotgate.models.remembered import own_code

# Each is copied to main memory, if it is on a GPU.
TENSORS_HASHED_AT_ONCE = 4
LIBRARIES = ("torch", "transformers", "tokenizers")
DEQUANTISED = ", dequantised"


def memory_identity(model: PreTrainedModel) -> dict[str, str]:
    """As `file_identity`, for a model that has no files. Its weights take in any adapter's."""
    # The state has what a quantiser keeps outside its parameters.
    state = model.state_dict() | dict(model.named_buffers())
    tensors = {name: each for name, each in state.items() if isinstance(each, torch.Tensor)}
    with ThreadPoolExecutor(TENSORS_HASHED_AT_ONCE) as pool:
        digests = dict(zip(tensors, pool.map(_tensor_digest, tensors.values()), strict=True))
    # Saving sets these two.
    saved = {"architectures": [type(model).__name__], "dtype": _dtype_name(model)}
    config = without_incidentals(json.loads(model.config.to_json_string()) | saved)
    identity = {"weights": fingerprint(digests), "config": fingerprint(config)}
    identity |= rounding_of(
        sample_of(each.flatten()).float().cpu().numpy()
        for name, each in tensors.items()
        if _is_float_matrix(each) and "lora_" not in name
    )
    if adapters := getattr(model, "peft_config", None):
        settings = {name: adapter_settings(each.to_dict()) for name, each in adapters.items()}
        # Adapters can be switched, merged or scaled with no change to a tensor or a setting.
        switches = ("active_adapters", "disable_adapters", "merged_adapters", "scaling")
        layers = [each for each in model.modules() if hasattr(each, "merged_adapters")]
        states = [[getattr(layer, name, None) for name in switches] for layer in layers]
        identity["adapter"] = fingerprint(json.dumps([settings, states], default=str))
    return identity


def _loaded_identity(loaded: Loaded) -> dict[str, str]:
    model, tokenizer = loaded.model, loaded.tokenizer
    identity = {
        "tokenizer": _tokenizer_fingerprint(tokenizer),
        "dtype": _dtype_name(model),
        "backend": "transformers",
    }
    if method := _quantiser(loaded):
        identity["quantization"] = method
    classes = (type(model), type(model.config), type(tokenizer))
    remote = [each for each in classes if each.__module__.startswith("transformers_modules.")]
    if remote:
        files = {
            file for each in remote for file in Path(inspect.getfile(each)).parent.glob("*.py")
        }
        identity["code"] = fingerprint(sorted(file_digests(files)))
    return identity


def describe(
    name: str, identity: Mapping[str, str], loaded: Loaded, encoder: Encoder, **runtime: str
) -> ModelInfo:
    """`identity` is that of its files, and `runtime` says where and how it runs."""
    identity = dict(sorted({**_loaded_identity(loaded), **encoder.identity, **identity}.items()))
    libraries = [*LIBRARIES, *(["peft"] if "adapter" in identity else [])]
    if "quantization" in identity:
        package = identity["quantization"].removesuffix(DEQUANTISED).replace("-", "_")
        libraries += packages_distributions().get(package, [])
    runtime |= {each: version(each) for each in libraries}
    if window := architecture.window(loaded.model):
        runtime["window"] = str(window)
    # Answers depend on these too, which are no part of the identity that goldens hold.
    generation = getattr(loaded.model, "generation_config", None)
    decoding = without_incidentals(json.loads(generation.to_json_string())) if generation else None
    tokenizer = loaded.tokenizer
    reading = (getattr(tokenizer, "response_template", None), tokenizer.model_max_length)
    settings = (decoding, encoder.stops_on, json.dumps(reading))
    widened = f"{loaded.dequantised_from} weights were dequantised to {identity['dtype']}"
    return ModelInfo(
        name,
        identity,
        runtime,
        # A Ray node has its own copy of the code.
        fingerprint(identity, runtime, settings, own_code(), length=32),
        encoder.capabilities,
        untested=(f"the quantised arithmetic ({widened})",) if loaded.dequantised_from else (),
        tuned_for_chat=encoder.tuned_for_chat,
        control_tokens=encoder.control_tokens,
    )


def _tensor_digest(tensor: Any) -> str:
    # A quantiser's tensor class wraps several plain tensors.
    if hasattr(tensor, "__tensor_flatten__"):
        parts, _ = tensor.__tensor_flatten__()
        return fingerprint([_tensor_digest(getattr(tensor, part)) for part in parts], length=64)
    digest = hashlib.sha256(f"{tensor.dtype} {list(tensor.shape)}".encode())
    digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


def _is_float_matrix(tensor: torch.Tensor) -> bool:
    is_float = tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return type(tensor) is torch.Tensor and is_float and tensor.ndim > 1 and tensor.numel() > 0


def _dtype_name(model: PreTrainedModel) -> str:
    return str(model.dtype).removeprefix("torch.")


def _tokenizer_fingerprint(tokenizer: Any) -> str:
    """Of the tokenizer as it was built, which is the same whichever files it was saved in."""
    if tokenizer.is_fast:
        # A call with no padding or truncation clears any that was saved with the tokenizer.
        tokenizer("")
        return fingerprint(tokenizer.backend_tokenizer.to_str())
    files = [Path(tokenizer.name_or_path, name) for name in tokenizer.vocab_files_names.values()]
    return fingerprint(tokenizer.get_vocab(), file_digests(filter(Path.is_file, files)))


def _quantiser(loaded: Loaded) -> str | None:
    if loaded.dequantised_from:
        return loaded.dequantised_from + DEQUANTISED
    method = getattr(loaded.model, "quantization_method", None)
    # torchao quantises a model in memory by changing the class of its tensors, and no more.
    packages = (type(each).__module__.partition(".")[0] for each in loaded.model.parameters())
    method = method or next((package for package in packages if package == "torchao"), None)
    return str(getattr(method, "value", method)) if method else None
