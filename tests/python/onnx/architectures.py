"""Architectures of different families from timm and transformers, and their ONNX files.

They are made shallow and narrow by their own options, which keeps their operators.
"""

import os
import warnings
from unittest.mock import patch

import torch
from torch import nn

ONES = (1, 1, 1, 1)
NARROW = (16, 32, 48, 64)

# The image size, and the options of timm.create_model.
TIMM = {
    "eva02_tiny_patch14_224": (56, dict(img_size=56, depth=2)),
    "edgenext_xx_small": (64, dict(depths=(1, 2, 2, 2))),
    "beit_base_patch16_224": (64, dict(img_size=64, depth=2, embed_dim=48, num_heads=3)),
    "cait_xxs24_224": (64, dict(img_size=64, depth=1)),
    "coat_lite_tiny": (64, dict(img_size=64, serial_depths=ONES)),
    "convit_tiny": (64, dict(img_size=64, depth=2, local_up_to_layer=1)),
    "convnextv2_atto": (64, dict(depths=ONES)),
    "crossvit_tiny_240": (240, dict(depth=[[1, 1, 0]])),
    "davit_tiny": (64, dict(depths=ONES, embed_dims=(24, 48, 96, 192))),
    "efficientformerv2_s0": (64, dict(img_size=64, depths=(1, 1, 2, 2))),
    "efficientvit_b0": (64, dict(depths=(1, 1, 1, 1, 1))),
    "fastvit_sa12": (64, dict(layers=ONES, embed_dims=(16, 32, 64, 128))),
    "gcvit_xxtiny": (64, dict(img_size=64, embed_dim=16)),
    "resmlp_12_224": (64, dict(img_size=64)),
    "hiera_tiny_224": (64, dict(img_size=(64, 64), stages=ONES, embed_dim=16)),
    "inception_next_atto": (64, dict(depths=ONES)),
    "levit_128s": (64, dict(img_size=64, depth=(1, 1, 1))),
    "mambaout_femto": (64, dict(depths=ONES)),
    "mvitv2_tiny": (64, dict(img_size=(64, 64))),
    "nest_tiny": (64, dict(img_size=64)),
    "pit_ti_224": (64, dict(img_size=64, depth=(1, 1, 1))),
    "poolformerv2_s12": (64, {}),
    "pvt_v2_b0": (64, dict(depths=ONES)),
    "samvit_base_patch16": (
        80,
        dict(img_size=80, depth=2, embed_dim=48, window_size=3, global_attn_indexes=[1]),
    ),
    "swinv2_tiny_window8_256": (
        64,
        dict(img_size=64, depths=(2, 1, 1, 1), embed_dim=24, window_size=4),
    ),
    "tiny_vit_5m_224": (64, dict(depths=ONES)),
    "tnt_s_patch16_224": (64, dict(img_size=64, depth=1, embed_dim=48)),
    "twins_svt_small": (64, dict(depths=(2, 1, 1, 1), embed_dims=NARROW)),
    "volo_d1_224": (64, dict(img_size=64)),
    "xcit_nano_12_p16_224": (64, dict(img_size=64, depth=1)),
    "test_nfnet": (64, {}),
    "test_efficientnet_evos": (64, {}),
    "eca_halonext26ts": (256, {}),
    "maxvit_pico_rw_256": (64, dict(img_size=64, depths=ONES)),
}

RESNET = dict(model_type="resnet", embedding_size=8, hidden_sizes=NARROW, depths=ONES)
VIT = dict(hidden_size=48, num_hidden_layers=2, num_attention_heads=3, intermediate_size=96)
DETR = dict(
    d_model=32,
    encoder_layers=1,
    decoder_layers=2,
    encoder_ffn_dim=64,
    decoder_ffn_dim=64,
    num_queries=10,
    backbone_config=RESNET | dict(out_indices=[4]),
)
PYRAMID = DETR | dict(backbone_config=RESNET | dict(out_indices=[2, 3, 4]))
REAL_TIME = PYRAMID | dict(
    encoder_hidden_dim=32, encoder_in_channels=NARROW[1:], decoder_in_channels=(32, 32, 32)
)
HGNET = dict(
    model_type="hgnet_v2",
    hidden_sizes=NARROW,
    stem_channels=(3, 8, 8),
    stage_in_channels=(8, *NARROW[:3]),
    stage_mid_channels=(8, 8, 8, 8),
    stage_out_channels=NARROW,
    stage_num_blocks=ONES,
    stage_numb_of_layers=(2, 2, 2, 2),
    use_learnable_affine_block=True,
    out_indices=[2, 3, 4],
)
RT_RESNET = RESNET | dict(model_type="rt_detr_resnet", out_indices=[2, 3, 4])
DINOV2 = dict(hidden_size=48, num_hidden_layers=2, num_attention_heads=3, image_size=98)
NECK = dict(neck_hidden_sizes=NARROW, fusion_hidden_size=16)

# The image size, and the options of the class's configuration.
TRANSFORMERS = {
    "Dinov2ForImageClassification": (56, DINOV2),
    "SegformerForSemanticSegmentation": (64, dict(depths=ONES, decoder_hidden_size=32)),
    "DetrForObjectDetection": (96, DETR),
    "RTDetrForObjectDetection": (96, REAL_TIME | dict(backbone_config=RT_RESNET)),
    "DFineForObjectDetection": (96, REAL_TIME | dict(backbone_config=HGNET)),
    "DeformableDetrForObjectDetection": (96, PYRAMID | dict(two_stage=False)),
    "DabDetrForObjectDetection": (96, DETR | dict(hidden_size=32)),
    "YolosForObjectDetection": (64, VIT | dict(image_size=(96, 128), num_detection_tokens=5)),
    "Mask2FormerForUniversalSegmentation": (
        64,
        dict(
            backbone_config=RESNET | dict(out_indices=[1, 2, 3, 4]),
            feature_size=32,
            mask_feature_size=32,
            hidden_dim=32,
            encoder_layers=1,
            decoder_layers=3,
            dim_feedforward=64,
            encoder_feedforward_dim=64,
            num_queries=10,
        ),
    ),
    "UperNetForSemanticSegmentation": (
        192,
        dict(
            backbone_config=RESNET | dict(out_indices=[1, 2, 3, 4]),
            hidden_size=16,
            use_auxiliary_head=False,
        ),
    ),
    "DepthAnythingForDepthEstimation": (
        56,
        NECK
        | dict(
            reassemble_hidden_size=48,
            backbone_config=DINOV2
            | dict(
                model_type="dinov2",
                num_hidden_layers=4,
                out_indices=[1, 2, 3, 4],
                reshape_hidden_states=False,
            ),
        ),
    ),
    "CLIPVisionModelWithProjection": (64, VIT | dict(image_size=64, patch_size=16)),
    "SiglipVisionModel": (64, VIT | dict(image_size=64)),
    "DINOv3ViTModel": (64, VIT | dict(num_register_tokens=2)),
    "Aimv2VisionModel": (56, VIT | dict(image_size=56)),
    "SwinForImageClassification": (
        72,
        dict(image_size=72, embed_dim=12, depths=(2, 2), num_heads=(2, 3), window_size=4),
    ),
    "CvtForImageClassification": (64, dict(depth=(1, 2, 3), embed_dim=(16, 48, 96))),
    "FocalNetForImageClassification": (64, dict(embed_dim=16, depths=ONES)),
    "MobileViTV2ForImageClassification": (64, dict(width_multiplier=0.25, n_attn_blocks=ONES[1:])),
    "GLPNForDepthEstimation": (64, dict(depths=ONES)),
}

ARCHITECTURES = [*TRANSFORMERS, *TIMM]
OUTPUTS = """logits pred_boxes class_queries_logits masks_queries_logits predicted_depth
    image_embeds pooler_output""".split()


class Predictions(nn.Module):
    """A model as a function of pictures alone, without its hidden states."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        results = self.model(x)
        if isinstance(results, torch.Tensor):
            return results
        return tuple(results[name] for name in OUTPUTS if name in results)


def made(name, fused_attention):
    """Weights are drawn anew, since the zeros that some layers start from would hide them."""
    import timm
    import transformers

    torch.manual_seed(0)
    if name in TIMM:
        model = timm.create_model(name, num_classes=10, **TIMM[name][1])
        for module in model.modules():
            module.fused_attn = fused_attention and getattr(module, "fused_attn", False)
    else:
        kind = getattr(transformers, name)
        attention = {} if fused_attention else {"attn_implementation": "eager"}
        model = kind(kind.config_class(**TRANSFORMERS[name][1], **attention))
    for parameter in model.parameters():
        if parameter.squeeze().dim() > 1:
            parameter.data.normal_(0, parameter[0].numel() ** -0.5)
        else:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return Predictions(model).eval()


def image_size(name):
    return (TIMM | TRANSFORMERS)[name][0]


def export(model, size, file, **options):
    # The newer exporter has no translation for the assertions in transformers' models.
    with warnings.catch_warnings(), patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1"):
        warnings.simplefilter("ignore")
        x = torch.randn(1, 3, size, size)
        torch.onnx.export(model, (x,), file, external_data=False, verbose=False, **options)


def exported(name, exporter, folder):
    """The file at batch 1, which is made unless the folder has it."""
    file = folder / f"{name}.{exporter}.onnx"
    if not file.exists():
        options = {"size": image_size(name), "file": file, "dynamo": exporter == "new"}
        try:
            export(made(name, fused_attention=True), **options)
        except torch.onnx.OnnxExporterError:
            # The newer exporter fails on fused attention with a bias that trains, or of five axes.
            export(made(name, fused_attention=False), **options)
    return file
