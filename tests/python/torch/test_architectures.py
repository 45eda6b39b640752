"""Twenty published architectures, with random weights and in float64, through both ways in."""

import copy
from functools import partial

import pytest
import torch
from peers import randn
from test_models import SMALL, backbone, detection_loss, detector
from torch.utils._pytree import tree_leaves
from torchvision.models import detection
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from gradine.torch import _program, accelerate

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def loss_on_images(side, model):
    results = model(randn(2, 3, side, side))
    if hasattr(results, "keys"):
        results = [results[key] for key in ("logits", "pred_boxes") if key in results]
    return sum((y * randn(*y.shape, seed=1)).mean() for y in tree_leaves(results))


def from_timm(name, side=64, **options):
    import timm

    return timm.create_model(name, num_classes=5, **options), partial(loss_on_images, side)


def from_transformers(kind, task, **options):
    import transformers

    if kind == "RTDetr":
        options["backbone_config"] = transformers.RTDetrResNetConfig(
            depths=[1] * 4, hidden_sizes=[16, 32, 32, 32], embedding_size=16, out_indices=[2, 3, 4]
        )
    config = getattr(transformers, kind + "Config")(**options)
    return getattr(transformers, f"{kind}For{task}")(config), partial(loss_on_images, 64)


def from_smp(kind):
    import segmentation_models_pytorch as smp

    model = getattr(smp, kind)("resnet18", encoder_weights=None, classes=3)
    return model, partial(loss_on_images, 64)


def from_torchvision(kind):
    if issubclass(kind, detection.FasterRCNN):
        model = detector(kind)
    else:
        levels = backbone(returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256))
        model = kind(levels, **SMALL)
    return model, partial(detection_loss, dtype=torch.float64)


TOKENS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 64}
RT_DETR = {"encoder_in_channels": [32] * 3, "decoder_layers": 2, "num_queries": 10}
MODELS = {
    "ResNet-50": partial(from_timm, "resnet50", zero_init_last=False),
    "ConvNeXt": partial(from_timm, "convnext_atto", ls_init_value=0.5, drop_path_rate=0.2),
    "EfficientNet": partial(from_timm, "efficientnet_b0"),
    "MobileViT": partial(from_timm, "mobilevit_xxs"),
    "DeiT": partial(from_timm, "deit_tiny_patch16_224", img_size=64, depth=3),
    "Swin": partial(
        from_timm, "swin_tiny_patch4_window7_224", 56, img_size=56, depths=(2, 2), num_heads=(3, 6)
    ),
    "BiT": partial(from_timm, "resnetv2_50x1_bit", zero_init_last=False),
    "RegNetY": partial(from_timm, "regnety_002", zero_init_last=False),
    "PVTv2": partial(from_timm, "pvt_v2_b0"),
    "ViT": partial(from_transformers, "ViT", "ImageClassification", **TOKENS),
    "DINOv2": partial(from_transformers, "Dinov2", "ImageClassification", **TOKENS),
    "SegFormer": partial(from_transformers, "Segformer", "SemanticSegmentation", depths=[1] * 4),
    "RT-DETR": partial(from_transformers, "RTDetr", "ObjectDetection", **RT_DETR),
    "U-Net": partial(from_smp, "Unet"),
    "FPN": partial(from_smp, "FPN"),
    "DeepLabV3+": partial(from_smp, "DeepLabV3Plus"),
    "Faster R-CNN": partial(from_torchvision, detection.FasterRCNN),
    "Mask R-CNN": partial(from_torchvision, detection.MaskRCNN),
    "RetinaNet": partial(from_torchvision, detection.RetinaNet),
    "FCOS": partial(from_torchvision, detection.FCOS),
}


def step(model, loss_of):
    """The loss, all gradients and all buffers, with the random numbers fixed."""
    torch.manual_seed(1)
    loss = loss_of(model)
    loss.backward()
    # A compiled graph gives zeros to parameters that only its unused results depend on.
    gradients = [(p * 0 if p.grad is None else p.grad).flatten() for p in model.parameters()]
    buffers = [buffer.flatten().double() for buffer in model.buffers()]
    return loss.detach(), torch.cat(gradients), torch.cat([torch.ones(1), *buffers])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("way", ["accelerate", "compile"])
def test_a_training_step_agrees(name, way, monkeypatch):
    torch.manual_seed(0)
    theirs, loss_of = MODELS[name]()
    ours = copy.deepcopy(theirs.double().train())
    if way == "accelerate":
        ran = accelerate(ours).taken
    else:
        ran, run = [], _program.TensorProgram.run
        monkeypatch.setattr(_program.TensorProgram, "run", lambda *a: ran.append(run(*a)))
        torch._dynamo.reset()
        ours = torch.compile(ours, backend="gradine")
    for actual, expected in zip(step(ours, loss_of), step(theirs, loss_of), strict=True):
        assert (actual - expected).norm() <= 1e-9 * expected.norm()
    assert ran
