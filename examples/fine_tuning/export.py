"""Writes one of timm's pretrained classifiers as ONNX, with its batch norm kept."""

import argparse

import timm
import torch

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as resnet18.a1_in1k")
    parser.add_argument("file")
    parser.add_argument("--size", type=int, default=224, help="of the pictures that it will take")
    args = parser.parse_args()
    model = timm.create_model(args.name, pretrained=True).eval()
    example = torch.zeros(1, 3, args.size, args.size)
    # The exporter's optimiser would fold batch norm into the convolutions.
    torch.onnx.export(model, (example,), args.file, optimize=False, verbose=False)
