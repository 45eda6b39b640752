"""Networks that are built from a config and safetensors, beside the libraries that wrote those."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from program import metadata_of, refusal, run, runtime, tune, write_model, write_pictures
from safetensors.torch import load_file, save_file


def shaken(network):
    """New networks have scales of 0 and statistics of 1, which would hide a fault."""
    torch.manual_seed(0)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor.uniform_(*((-0.2, 0.2) if name.endswith(("bias", "mean")) else (0.5, 1.0)))
        elif name.endswith(("cls_token", "position_embeddings")):
            tensor.normal_()
    return network.eval()


def save_timm(architecture, side=36, **options):
    """With one narrow block in each stage, which the weights alone must tell."""
    options = {"num_classes": 5, "layers": (1, 2, 1, 1), "channels": (64, 16, 16, 32)} | options
    network = shaken(timm.create_model(architecture, **options))
    Path("model").mkdir()
    save_file(network.state_dict(), "model/model.safetensors")
    own = {"input_size": [3, side, side], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}
    config = {"architecture": architecture, "pretrained_cfg": own}
    Path("model/config.json").write_text(json.dumps(config))
    return network


def assert_exports(forward, height, width=None):
    run("export --model model --out model.onnx")
    x = torch.randn(3, 3, height, width or height)
    with torch.no_grad():
        np.testing.assert_allclose(runtime(x.numpy()), forward(x), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "architecture", ["resnet18", "resnet26t", "wide_resnet50_2", "seresnext26d_32x4d", "resnet50c"]
)
def test_timms_resnets_give_what_timm_gives(architecture):
    channels = (64, 64, 64, 64) if "resnext" in architecture else (64, 16, 16, 32)
    assert_exports(save_timm(architecture, channels=channels), 36)
    assert json.loads(metadata_of("model.onnx")["gradine.preprocessing"])["std"] == [0.2, 0.3, 0.4]


@pytest.mark.parametrize("classes", [5, 0])
def test_a_folder_fine_tunes_with_or_without_a_head(classes):
    save_timm("resnet18", side=16, num_classes=classes)
    write_pictures()
    tune("--freeze layer1", "model")


def test_what_is_not_built_is_refused_by_name():
    save_timm("resnet18")
    config = Path("model/config.json")
    usual = config.read_text()
    for text, message in [
        (usual.replace("resnet18", "resnetblur18"), "its architecture is resnetblur18"),
        (usual.replace("{", '{"model_args": {"act_layer": "silu"}, ', 1), "changes the architect"),
        (usual.replace("[3, 36, 36]", '"large"'), "its config makes no sense"),
        (usual[:-1], "config.json: is no JSON"),
        ("{}", "has no config.json of a network"),
    ]:
        config.write_text(text)
        assert message in refusal("inspect model")

    config.write_text("\ufeff" + usual)
    tensors = load_file("model/model.safetensors")
    save_file(tensors | {"extra.weight": torch.ones(1)}, "model/model.safetensors")
    assert "extra.weight, for which its architecture has no use" in refusal("inspect model")
    del tensors["bn1.bias"]
    save_file(tensors, "model/model.safetensors")
    assert "model: its weights lack bn1.bias" in refusal("inspect model")


def test_a_folder_with_one_onnx_file_is_that_file():
    write_model()
    Path("model/onnx").mkdir(parents=True)
    Path("model.onnx").rename("model/onnx/tiny.onnx")
    assert run("inspect model")[:-1] == run("inspect model/onnx/tiny.onnx")[:-1]
    Path("model/other.onnx").touch()
    assert "several ONNX files" in refusal("inspect model")


TRANSFORMER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("ResNet", RESNET),
        ("ResNet", RESNET | {"layer_type": "basic", "downsample_in_first_stage": True}),
        ("ResNet", RESNET | {"downsample_in_bottleneck": True}),
        ("ViT", TRANSFORMER | {"intermediate_size": 24, "image_size": 16}),
        ("ViT", TRANSFORMER | {"image_size": 24, "qkv_bias": False, "hidden_act": "gelu_new"}),
        ("Dinov2", TRANSFORMER | {"image_size": 28}),
        ("Dinov2", TRANSFORMER | {"image_size": 16, "use_swiglu_ffn": True}),
    ],
)
def test_transformers_networks_give_what_transformers_gives(family, options):
    import transformers

    config = getattr(transformers, f"{family}Config")(id2label=dict(enumerate("abc")), **options)
    network = shaken(getattr(transformers, f"{family}ForImageClassification")(config))
    network.save_pretrained("model")
    processor = {"size": {"height": 16, "width": 20}, "image_mean": 0.25, "image_std": 0.5}
    Path("model/preprocessor_config.json").write_text(json.dumps(processor))
    resizes = {"interpolate_pos_encoding": True} if family == "ViT" else {}
    assert_exports(lambda x: network(x, **resizes).logits, 16, 20)
    (row,) = run(f"predict --model model --top 3 {write_pictures(count=1)}")
    assert sorted(row["classes"]) == ["a", "b", "c"]
