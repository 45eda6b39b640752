// Models from C: trains a classifier on a folder of pictures, asks it about some, and then runs
// and trains the same network on tensors of our own.
//
// usage: own_network FOLDER, which is the `clothes` of make_pictures.
#include <gradine/c_models.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBatch = 4, kSide = 28, kClasses = 10, kLongest = 4096 };

static void check(gradine_status status) {
  if (status == GRADINE_OK) return;
  fprintf(stderr, "%s\n", gradine_last_error());
  exit(1);
}

static void print(void* lines, const char* json) {
  puts(json);
  ++*(int*)lines;
}

/// Returns the number of results.
static int on_pictures(const char* folder) {
  char data[kLongest];
  char bags[kLongest];
  snprintf(data, sizeof data, "--data=%s", folder);
  snprintf(bags, sizeof bags, "%s/val/bag", folder);
  int lines = 0;

  const gradine_listener listener = {.size = sizeof listener, .result = print, .user = &lines};
  const char* const flags[] = {data, "--size=28", "--epochs=2", "--out=clothes.onnx", NULL};
  check(gradine_train(flags, &listener));

  gradine_predictor* predictor;
  check(
      gradine_predictor_load((const char*[]){"--model=clothes.onnx", NULL}, &listener, &predictor));
  check(gradine_predict(predictor, bags, (const char*[]){"--top=2", NULL}));
  gradine_predictor_destroy(predictor);
  return lines;
}

static gradine_tensor* wrapped(void* data, gradine_ints shape, int64_t dtype) {
  const gradine_spec spec = {.size = sizeof spec, .shape = shape, .dtype = dtype};
  gradine_tensor* tensor;
  check(gradine_tensor_wrap(data, &spec, &tensor));
  return tensor;
}

/// Returns the loss after some steps on one batch.
static double on_tensors(void) {
  static float pixels[kBatch * 3 * kSide * kSide];
  for (size_t i = 0; i < sizeof pixels / sizeof *pixels; ++i)
    pixels[i] = (float)(i * i % 101) / 50 - 1;
  int64_t classes[kBatch] = {3, 1, 4, 1};
  float scores[kBatch * kClasses];
  gradine_tensor* x =
      wrapped(pixels, (gradine_ints)GRADINE_INTS(kBatch, 3, kSide, kSide), GRADINE_F32);
  gradine_tensor* labels = wrapped(classes, (gradine_ints)GRADINE_INTS(kBatch), GRADINE_I64);
  gradine_tensor* y = wrapped(scores, (gradine_ints)GRADINE_INTS(kBatch, kClasses), GRADINE_F32);

  gradine_network* network;
  check(gradine_network_load("clothes.onnx", NULL, &network));
  const gradine_step_options options = {.size = sizeof options, .rate = 0.001};
  double loss = 0;
  for (int step = 0; step < 30; ++step)
    check(gradine_network_step(network, x, labels, &options, &loss));
  check(gradine_network_run(network, (const gradine_tensor*[]){x}, 1, &y, 1));
  check(gradine_network_save(network, "tuned.onnx"));

  gradine_network_destroy(network);
  gradine_tensor_destroy(x);
  gradine_tensor_destroy(labels);
  gradine_tensor_destroy(y);
  return loss;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int results = on_pictures(argv[1]);
  const double loss = on_tensors();
  printf("the loss on our own batch is %.3f\n", loss);
  return results > 3 && loss < 0.1 ? 0 : 1;
}
