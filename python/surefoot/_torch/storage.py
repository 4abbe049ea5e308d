"""Tensors of any type, to and from the forms that Rust holds."""

import torch
from torch import Tensor

#: A tensor's name, its type's name in the safetensors format, its shape and its bytes.
Stored = tuple[str, str, list[int], bytes]

_TYPES = {
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "U16": torch.uint16,
    "U32": torch.uint32,
    "U64": torch.uint64,
    "I8": torch.int8,
    "I16": torch.int16,
    "I32": torch.int32,
    "I64": torch.int64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def real(tensor: Tensor) -> Tensor:
    """`tensor` dense and on the CPU, with complex numbers as pairs along one more axis."""
    dense = tensor.detach().to_dense().cpu()
    return torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense


def like(values: Tensor, model: Tensor) -> Tensor:
    """The inverse of `real`, in the type and layout of `model`."""
    values = values.to(model.dtype.to_real())
    values = torch.view_as_complex(values.contiguous()) if model.is_complex() else values
    return values if model.layout == torch.strided else values.to_sparse(layout=model.layout)


def store(name: str, tensor: Tensor) -> Stored:
    values = real(tensor)
    if values.dtype not in _NAMES:
        raise ValueError(f"`{name}` has the type {values.dtype}, which a file cannot hold")
    flat = values.new_empty(values.numel()).copy_(values.flatten())
    return name, _NAMES[values.dtype], list(values.shape), flat.view(torch.uint8).numpy().tobytes()


def restore(stored: Stored, model: Tensor) -> Tensor:
    """What was stored, in the type of `model`."""
    name, kind, shape, content = stored
    if kind not in _TYPES:
        raise ValueError(f"`{name}` has the type {kind}, which no module's tensor is saved in")
    if not content:
        return model
    values = torch.frombuffer(bytearray(content), dtype=torch.uint8 if kind == "BOOL" else _TYPES[kind]).view(shape)
    if kind == "F32" and (own := real(model)).dtype != torch.float32:
        # Version 1 of the format rounded everything to float32. Where the module agrees, it has the lost digits.
        values = torch.where(own.float() == values, own, values.to(own.dtype))
    return like(values, model)
