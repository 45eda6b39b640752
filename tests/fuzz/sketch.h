// ONNX files from a few words, valid or not. Statements end at ';', and the last is the output:
//
//   input f32:1x2x5x5; Conv $1 f32:4x2x3x3 pads=1,1,1,1; Relu $1
//
// | Word                            | Is                                                      |
// |---------------------------------|---------------------------------------------------------|
// | `f32:2x3`, `i64:2:1,-1`, `f32:` | A tensor, with values if it is small. -1 is open        |
// | `F32:2x3`                       | The same in raw bytes                                   |
// | `f32:4@data.bin,0,16`           | The same in another file, with an offset and a length   |
// | `$1`, `$2.1`                    | The result of 1 statement back; result 1 of that 2 back |
// | `-`                             | An input that is left out                               |
// | `>3`                            | The number of results                                   |
// | `a=1`, `a=1,`, `a=0.5`, `a=up`  | An attribute: integer, list, real, text, or a tensor    |
// | `'name`                         | The node's name                                         |
//
// A statement is an operator with such words, `input TENSOR`, a tensor alone, or `opset NUMBER`.
#pragma once

#include <string>

namespace test::fuzz {

std::string onnx_from(std::string_view sketch);
/// A string or a message as protobuf writes it.
std::string field(int number, const std::string& bytes);

}  // namespace test::fuzz
