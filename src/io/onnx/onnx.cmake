# ONNX's part of gradine::io. The messages are generated from ONNX's own onnx.proto, and are hidden
# like all else, so that they never meet the copies in `onnx`, PyTorch or ONNX Runtime.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/onnx)
cmake_path(GET GRADINE_ONNX_PROTO PARENT_PATH schema_folder)

# Made while configuring, so that a linter needs no build.
file(MAKE_DIRECTORY ${generated})
if(${GRADINE_ONNX_PROTO} IS_NEWER_THAN ${generated}/onnx.pb.cc
   OR ${GRADINE_PROTOC} IS_NEWER_THAN ${generated}/onnx.pb.cc)
  execute_process(COMMAND ${GRADINE_PROTOC} --proto_path=${schema_folder} --cpp_out=${generated}
                          ${GRADINE_ONNX_PROTO} COMMAND_ERROR_IS_FATAL ANY)
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${GRADINE_ONNX_PROTO}
                                                               ${GRADINE_PROTOC})

gradine_sources(sources io/onnx)
target_sources(gradine_io PRIVATE ${sources} ${generated}/onnx.pb.cc)
set_property(SOURCE ${generated}/onnx.pb.cc PROPERTY COMPILE_OPTIONS -w -O1)
target_include_directories(gradine_io SYSTEM PRIVATE ${generated})
gradine_needs(gradine_io protobuf::libprotobuf-lite NAMES protobuf-lite)
