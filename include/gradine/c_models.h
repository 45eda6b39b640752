// Loading, training and running models from C99. It is part of the library gradine::tasks, and
// follows the rules of gradine/c.h. docs/c.md is the manual.
#pragma once

#include <gradine/c.h>

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
extern "C" {
#endif

// Networks, on your own tensors

/// An ONNX network. Only one thread may use it at a time.
typedef struct gradine_network gradine_network;

/// Reads an ONNX file or a checkpoint, or stores null. All its work runs as `context` says, so the
/// pool, the heap and the stream there must outlive it.
GRADINE_API gradine_status gradine_network_load(const char* file, const gradine_context* context,
                                                gradine_network** network);
/// Writes it as ONNX, with its present weights. The file is replaced whole or not at all.
GRADINE_API gradine_status gradine_network_save(const gradine_network* network, const char* file);
/// Null is ignored.
GRADINE_API void gradine_network_destroy(gradine_network* network);

/// Computes the file's first `output_count` outputs from all of its inputs, in evaluation mode and
/// at any batch size. An output may be deferred, or null to skip it.
GRADINE_API gradine_status gradine_network_run(gradine_network* network,
                                               const gradine_tensor* const* inputs,
                                               size_t input_count, gradine_tensor* const* outputs,
                                               size_t output_count);

/// Gives the last layer new weights for this many classes. This and the next restart the optimiser.
GRADINE_API gradine_status gradine_network_replace_classifier(gradine_network* network,
                                                              int64_t classes);
/// Stops the layers whose names begin with `name` from training, and keeps their statistics.
GRADINE_API gradine_status gradine_network_freeze(gradine_network* network, const char* name);

enum {
  GRADINE_CROSS_ENTROPY = 0,
  GRADINE_BINARY_CROSS_ENTROPY = 1,
  GRADINE_MEAN_SQUARED_ERROR = 2
};
enum { GRADINE_ADAMW = 0, GRADINE_SGD = 1 };

typedef struct gradine_step_options {
  size_t size;
  double rate;  ///< It has no default.
  double weight_decay;
  /// Of the first output without a final softmax. The two cross-entropies take it for logits.
  int64_t loss;
  /// SGD has a momentum of 0.9. A change restarts the optimiser.
  int64_t optimizer;
} gradine_step_options;

/// One training step on the batch `x`. `loss`, which may be null, gets the loss before the step.
/// If that or a gradient is not finite, the step fails and changes nothing.
GRADINE_API gradine_status gradine_network_step(gradine_network* network, const gradine_tensor* x,
                                                const gradine_tensor* target,
                                                const gradine_step_options* options, double* loss);

// The program's commands, on files of pictures
//
// `flags` are those of the command of the same name, as "--epochs=5" or "--resume", and end with a
// null pointer. Null is no flags.

/// Hears how the work goes, on the calling thread. Any member may be null, and so may the whole.
typedef struct gradine_listener {
  size_t size;
  /// Gets each JSON object that the command prints with `--json`.
  void (*result)(void* user, const char* json);
  /// Gets a line for each thing that was assumed, left out or changed.
  void (*message)(void* user, const char* line);
  /// Is asked between steps and pictures. Unless it returns 0 the call fails, after a run has
  /// saved what it could.
  int32_t (*interrupt)(void* user);
  void* user;
} gradine_listener;

/// The last result is that of the epoch which it has kept.
GRADINE_API gradine_status gradine_train(const char* const* flags,
                                         const gradine_listener* listener);
GRADINE_API gradine_status gradine_eval(const char* const* flags, const gradine_listener* listener);

/// A model that is ready for pictures. Only one thread may use it at a time.
typedef struct gradine_predictor gradine_predictor;

/// Takes `--model` and the other flags of `predict` that are the same for all pictures, or stores
/// null. The listener is copied.
GRADINE_API gradine_status gradine_predictor_load(const char* const* flags,
                                                  const gradine_listener* listener,
                                                  gradine_predictor** predictor);
/// Gives that listener a result for the picture, or for each in the folder. `flags` may have
/// `--top`, `--threshold`, `--out` and `--overwrite`.
GRADINE_API gradine_status gradine_predict(gradine_predictor* predictor, const char* path,
                                           const char* const* flags);
/// Null is ignored.
GRADINE_API void gradine_predictor_destroy(gradine_predictor* predictor);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using)
