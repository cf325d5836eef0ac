"""Checkpoints of the real CBraMod and LaBraM classes, with seeded random weights. Each builder returns the network."""

import argparse

import numpy as np


def save_cbramod(folder, layers=2):
    import torch
    from braindecode.models import CBraMod

    torch.manual_seed(0)
    network = CBraMod(n_outputs=2, n_chans=22, n_times=1000, n_layer=layers).eval()
    network.save_pretrained(folder)
    return network


def save_labram(folder, layers=2):
    import torch
    from braindecode.models import Labram

    torch.manual_seed(0)
    network = Labram(n_outputs=0, n_chans=128, n_times=3000, num_layers=layers, init_values=1.0).eval()
    torch.nn.init.normal_(network.position_embedding, std=0.5)  # large enough for a wrong channel name to show
    network.save_pretrained(folder)
    return network


def save_as_labram_authors(network, path):
    """The layout of `labram-base.pth`: other names, a pretraining head, and the training script's arguments."""
    import torch

    weights = {"lm_head.weight": torch.zeros(8, 200), "student.mask_token": torch.zeros(1, 1, 200)}
    for name, tensor in network.state_dict().items():
        name = name.replace("position_embedding", "pos_embed").replace("temporal_embedding", "time_embed")
        name = name.replace("temporal_conv.", "").replace("mlp.0", "mlp.fc1").replace("mlp.2", "mlp.fc2")
        weights[f"student.{name}"] = tensor
    torch.save({"model": weights, "args": argparse.Namespace(lr=np.float64(5e-4)), "epoch": 49}, path)
