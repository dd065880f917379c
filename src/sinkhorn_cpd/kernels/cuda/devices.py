"""Find the card, or say what is missing."""

import os

import torch

from ...errors import InputError


def device_for(index: int | None) -> torch.device:
    """Return a card, or the current one for None; or the CPU, if Triton's interpreter stands in for it."""
    if "TRITON_INTERPRET" in os.environ:  # only then, since importing Triton fixes its mode for good
        import triton

        if triton.knobs.runtime.interpret:  # it reads the addresses in a job as the host's
            return torch.device("cpu")
    if not torch.version.cuda:
        raise InputError(
            f'device "cuda" needs a torch with CUDA, and torch {torch.__version__} was built without it: '
            'install one, or use device "cpu"'
        )
    if not torch.cuda.is_available():
        raise InputError(
            'device "cuda" needs a CUDA card, and torch finds none: check its driver and '
            'CUDA_VISIBLE_DEVICES, or use device "cpu"'
        )
    index = torch.cuda.current_device() if index is None else index
    if index >= (cards := torch.cuda.device_count()):
        raise InputError(f'there is no card "cuda:{index}": torch finds {cards}, numbered from 0')
    return torch.device("cuda", index)
