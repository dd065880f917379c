"""The back end for CUDA cards. Its modules import torch, Triton and greenlet: the "gpu" extra."""
