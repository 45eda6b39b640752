"""Fine-tunes a pretrained classifier in PyTorch by the recipe of `gradine train`."""

import argparse
import math
from pathlib import Path

import timm
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def rate_factor(step: int, steps: int) -> float:
    """A straight climb over 15% of the steps, and half a cosine wave down."""
    warm = steps * 15 // 100
    if step < warm:
        return (step + 1) / (warm + 1)
    return (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2


def pictures(folder: Path, *steps: object) -> datasets.ImageFolder:
    scale = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.ToTensor(), scale]))


def accuracy(model: torch.nn.Module, data: datasets.ImageFolder) -> float:
    model.eval()
    with torch.no_grad():
        batches = DataLoader(data, 100)
        return sum(int((model(x).argmax(1) == y).sum()) for x, y in batches) / len(data)


def fine_tune(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    size = transforms.Resize(args.size), transforms.CenterCrop(args.size)
    train = pictures(args.data / "train", *size, transforms.RandomHorizontalFlip())
    held_out = pictures(args.data / "val", *size)
    model = timm.create_model(args.model, pretrained=True, num_classes=len(train.classes))
    batches = DataLoader(train, args.batch, shuffle=True, drop_last=True)
    steps = args.epochs * len(batches)
    optimizer = torch.optim.AdamW(model.parameters(), args.lr, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps))
    for epoch in range(1, args.epochs + 1):
        model.train()
        for x, y in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch}/{args.epochs}: held-out accuracy {accuracy(model, held_out):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="timm's name for it")
    parser.add_argument("--data", type=Path, required=True, help="a folder with train/ and val/")
    for flag in ["--size", "--epochs", "--batch"]:
        parser.add_argument(flag, type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    fine_tune(parser.parse_args())
