"""ONNX's own node tests, from the installed package, for the operators that docs/onnx.md lists."""

import copy
import importlib
import pkgutil
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as node_tests
from onnx_driver import Refused, drive

ROOT = Path(__file__).parents[3]
DOCS = (ROOT / "docs/onnx.md").read_text()


def section(title):
    return DOCS.partition(f"## {title}\n")[2].partition("\n## ")[0]


def listed(row):
    (line,) = re.findall(rf"^\| {row} \|(.*)\|$", section("Operators"), re.MULTILINE)
    return set(re.findall(r"\b[A-Z]\w+", line))


ON_SHAPES = listed("From shapes and constants")
KINDS = ["Layers", "Elements", "Logic", "Reductions", "Indexing", "Movement"]
OPERATORS = ON_SHAPES.union(*map(listed, KINDS))
TYPES = {"FLOAT", "DOUBLE", "FLOAT16", "INT32", "INT64", "BOOL"}

# Each of these must be refused as unsupported.
REFUSED = [
    r"attention_.*(with_past|padded_kv|nonpad|ext_cache)",
    r"averagepool_.*dilations",
    r"batchnorm_.*training_mode",
    r"(training_)?dropout_.*mask",
    r"gridsample_volumetric",
    r"layer_normalization_",
    r"maxpool_with_argmax",
    r"resize_.*(tf_crop|not_larger|not_smaller)",
    r"roialign_mode_max",
    r"(wrap_pad|negative_pad_wrap)",
]
# docs/onnx.md says how we differ from these.
DIFFERENT = [
    r"constant_pad_negative_pads",
    r"logsoftmax_small_log_probability",
    r"reduce_(max|min)_empty_set$",
    r"resize_downsample_scales_\w+_align_corners",
    r"training_dropout(_default)?$",
]


def collect():
    """The package makes the tests of an operator when its module is imported."""
    wanted = {name.lower() for name in OPERATORS} | {"rangeop", "if"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node_tests.__path__):
            if module.name.replace("_", "") in wanted:
                importlib.import_module(f"{node_tests.__name__}.{module.name}")
    cases = [case for case in node_tests._NodeTestCases if "_expanded" not in case.name]
    return [case for case in cases if case.model.graph.node[0].op_type in OPERATORS | {"If"}]


def kind_of(case):
    values = [*case.model.graph.input, *case.model.graph.output]
    if any(TensorProto.DataType.Name(v.type.tensor_type.elem_type) not in TYPES for v in values):
        return "other types"
    for kind, patterns in [("different", DIFFERENT), ("refused", REFUSED)]:
        if any(re.match(f"test_{pattern}", case.name) for pattern in patterns):
            return kind
    return "pass"


CASES = collect()


def of_kind(kind):
    cases = [case for case in CASES if kind_of(case) == kind]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def driven(case, file, *actions, fed=True):
    """The first input is `fed`. The others become initialisers, as they are in a network."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.opset_import[0].version = max(model.opset_import[0].version, 11)
    graph = model.graph
    given = [as_array(value) for value in case.data_sets[0][0]]
    is_fed = fed and graph.node[0].op_type not in ON_SHAPES | {"If"}
    for declared, value in list(zip(graph.input, given, strict=True))[is_fed:]:
        graph.initializer.append(numpy_helper.from_array(value, declared.name))
    if not is_fed:
        graph.input.append(helper.make_tensor_value_info("unused", TensorProto.FLOAT, [1]))
    onnx.save(model, file)
    x = given[0] if is_fed else np.zeros(1, np.float32)
    return drive("read", file, "eval", "outputs", *actions, inputs=[x])


def assert_expected(case, tensors):
    assert len(tensors) == len(case.data_sets[0][1])
    for i, wanted in enumerate(map(as_array, case.data_sets[0][1])):
        actual = tensors[str(i)]
        assert actual.shape == wanted.shape
        assert actual.dtype == wanted.dtype or actual.dtype.kind == wanted.dtype.kind == "f"
        np.testing.assert_allclose(actual, wanted, rtol=case.rtol, atol=case.atol)


@of_kind("pass")
def test_it_passes(case, tmp_path):
    assert_expected(case, driven(case, tmp_path / "m.onnx").tensors)


@of_kind("pass")
def test_it_folds(case, tmp_path):
    """With constants for all inputs, no operator is left, unless it is a large one."""
    result = driven(case, tmp_path / "m.onnx", "operators", fed=False)
    assert_expected(case, result.tensors)
    inputs, outputs = case.data_sets[0]
    assert not result.lines or any(as_array(value).size > 2**14 for value in [*inputs, *outputs])


@pytest.mark.parametrize(
    "case", [case for case in CASES if "layer_normalization" in case.name], ids=lambda c: c.name
)
def test_layer_norm_passes_for_its_first_output(case, tmp_path):
    case = copy.deepcopy(case)
    del case.model.graph.output[1:], case.data_sets[0][1][1:]
    test_it_passes(case, tmp_path)


@of_kind("refused")
def test_it_is_refused(case, tmp_path):
    with pytest.raises(Refused, match=r"^Unsupported: .*m\.onnx"):
        driven(case, tmp_path / "m.onnx")


def test_the_docs_list_all_operators_and_give_the_counts():
    source = "".join(file.read_text() for file in (ROOT / "src/io/onnx").glob("import_*.cpp"))
    assert set(re.findall(r'\{"([A-Z]\w+)",\s+"[xwskti]+",', source)) == OPERATORS
    assert {case.model.graph.node[0].op_type for case in CASES} == OPERATORS | {"If"}
    counts = Counter(map(kind_of, CASES))
    stated = re.findall(r"^\| (\d+) \|", section("Tests"), re.MULTILINE)
    kinds = ["pass", "other types", "refused", "different"]
    assert stated == [str(counts[kind]) for kind in kinds]
