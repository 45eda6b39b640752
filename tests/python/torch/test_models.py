"""torchvision's models, before and after `accelerate`."""

import copy
import gzip
import io
import pickle
from functools import partial
from pathlib import Path

import pytest
import torch
from peers import assert_same, peer_kernels, profiled, randn
from torchvision import models
from torchvision.models import detection
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from gradine.torch import accelerate

SMALL = {"num_classes": 3, "min_size": 64, "max_size": 96}
FEW_BOXES = {"box_batch_size_per_image": 16, "rpn_post_nms_top_n_test": 10}


def backbone(name="resnet18", **options):
    """With the frozen batch norm and frozen first layers of a pretrained detector."""
    return detection.backbone_utils.resnet_fpn_backbone(backbone_name=name, weights=None, **options)


def detector(kind, **options):
    torch.manual_seed(0)
    return kind(backbone(), **SMALL, **FEW_BOXES, **options)


def scenes(dtype):
    images = [randn(3, 64, 80).to(dtype), randn(3, 72, 64).to(dtype)]
    boxes = torch.tensor([[4, 6, 40, 50], [20, 10, 60, 44]], dtype=dtype)
    targets = [
        {"boxes": boxes, "labels": torch.tensor([1, 2]), "masks": (image[:2] > 0).byte()}
        for image in images
    ]
    return images, targets


def classification_loss(model, dtype):
    scores = model(randn(4, 3, 48, 48).to(dtype))
    return torch.nn.functional.cross_entropy(scores, torch.arange(4))


def detection_loss(model, dtype):
    return sum(model(*scenes(dtype)).values())


def step(model, loss_of, dtype):
    """The loss and all gradients, with dropout and sampling fixed."""
    torch.manual_seed(1)
    loss = loss_of(model, dtype)
    gradients = torch.autograd.grad(loss, [p for p in model.parameters() if p.requires_grad])
    return loss, torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize(
    ("make", "loss_of"),
    [
        (models.resnet18, classification_loss),
        (models.mobilenet_v2, classification_loss),
        (partial(detector, detection.FasterRCNN), detection_loss),
    ],
    ids=["ResNet-18", "MobileNetV2", "Faster R-CNN"],
)
@pytest.mark.parametrize("channels_last", [True, False])
def test_loss_and_gradients_agree(make, loss_of, channels_last):
    torch.manual_seed(0)
    theirs = make()
    ours = copy.deepcopy(theirs)
    report = accelerate(ours, channels_last=channels_last)
    assert report.channels_last == [""] * channels_last
    assert list(ours.state_dict()) == list(theirs.state_dict())

    (loss, _), (expected, _) = (step(model, loss_of, torch.float32) for model in (ours, theirs))
    assert abs(loss - expected) <= 1e-4 * expected
    results = (step(model.double(), loss_of, torch.float64) for model in (ours, theirs))
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).norm() <= 1e-9 * expected.norm()


def test_mask_rcnn_runs_none_of_torchvisions_kernels():
    theirs = detector(detection.MaskRCNN)
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    ours = pickle.loads(pickle.dumps(ours))

    def train(model):
        return profiled(lambda: detection_loss(model, torch.float32).backward())

    names = train(ours)
    assert {"gradine::roi_align", "gradine::roi_align_backward", "gradine::nms"} <= names
    # What remains is the resizing of the images and their masks.
    assert peer_kernels(names) <= {"aten::upsample_bilinear2d", "aten::upsample_nearest2d"}
    assert {"torchvision::roi_align", "torchvision::nms"} <= train(theirs)


@pytest.mark.parametrize(
    "make",
    [
        partial(detector, detection.MaskRCNN, box_detections_per_img=2),
        partial(detector, detection.KeypointRCNN, box_detections_per_img=1),
        lambda: detection.RetinaNet(
            backbone(returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256)),
            **SMALL,
            score_thresh=0,
        ),
        lambda: detection.FCOS(
            backbone(returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256)),
            **SMALL,
            score_thresh=0,
        ),
    ],
    ids=["Mask R-CNN", "Keypoint R-CNN", "RetinaNet", "FCOS"],
)
@torch.no_grad()
def test_detections_agree(make):
    torch.manual_seed(0)
    model = make().double().eval()
    images = scenes(torch.float64)[0][:1]
    expected = model(images)
    assert len(expected[0]["boxes"]) > 0
    accelerate(model)
    names = profiled(lambda: assert_same(model(images), expected, 1e-7))
    assert not [name for name in names if name.startswith("torchvision::")]


@pytest.mark.parametrize("name", ["ResNet", "Faster R-CNN", "RetinaNet"])
@torch.no_grad()
def test_a_model_that_version_0_1_accelerated_and_pickled_runs(name):
    """The file holds each model, an input, and what the model gave before `accelerate`."""
    data = gzip.decompress(Path(__file__).with_name("accelerated_by_0.1.pt.gz").read_bytes())
    model, x, expected = torch.load(io.BytesIO(data), weights_only=False)[name]
    assert "gradine::conv" in profiled(lambda: assert_same(model(x.double()), expected))
    accelerate(model)
    assert_same(model(x.double()), expected)
