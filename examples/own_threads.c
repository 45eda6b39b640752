// Runs the backward passes of a pooling and a convolution from C, on the program's own threads.
// The library starts none, and gives the bits that it gives on one.
#include <gradine/c.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kThreads = 4, kBatch = 8, kChannels = 16, kSide = 32 };
enum { kPixels = kBatch * kSide * kSide, kWeights = kChannels * kChannels * 3 * 3 };

static void check(gradine_status status) {
  if (status == GRADINE_OK) return;
  fprintf(stderr, "%s\n", gradine_last_error());
  exit(EXIT_FAILURE);
}

typedef struct {
  pthread_t thread;
  gradine_job job;
  void* work;
  int32_t index;
} Worker;

static void* run_worker(void* argument) {
  const Worker* worker = argument;
  worker->job(worker->work, worker->index);
  return NULL;
}

// A thread for each job, counted in `started`. A real host would hand the jobs to its pool.
static void on_own_threads(void* started, int32_t count, gradine_job job, void* work) {
  Worker workers[kThreads];
  for (int32_t i = 0; i < count; ++i) {
    workers[i] = (Worker){.job = job, .work = work, .index = i};
    if (pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]) != 0) abort();
  }
  for (int32_t i = 0; i < count; ++i) pthread_join(workers[i].thread, NULL);
  *(int*)started += count;
}

static gradine_tensor* wrap(float* data, gradine_ints shape, const char* layout) {
  const gradine_spec spec = {.size = sizeof spec, .shape = shape, .layout = layout};
  gradine_tensor* tensor;
  check(gradine_tensor_wrap(data, &spec, &tensor));
  return tensor;
}

typedef struct {
  float dx[kPixels * kChannels];
  float dw[kWeights];
  float dbias[kChannels];
} Gradients;

static float x_data[kPixels * kChannels];
static float w_data[kWeights];
static float dz_data[kPixels / 4 * kChannels];

// For z = max_pool(y) and y = conv(x, w), carries dz back to x, w and the bias.
static void backward(const gradine_context* context, Gradients* out) {
  const gradine_ints image = GRADINE_INTS(kBatch, kChannels, kSide, kSide);
  const gradine_ints pooled = GRADINE_INTS(kBatch, kChannels, kSide / 2, kSide / 2);
  const gradine_ints filters = GRADINE_INTS(kChannels, kChannels, 3, 3);
  const gradine_ints channels = GRADINE_INTS(kChannels);
  gradine_tensor* x = wrap(x_data, image, "nhwc");
  gradine_tensor* w = wrap(w_data, filters, "oihw");
  gradine_tensor* dz = wrap(dz_data, pooled, "nhwc");
  gradine_tensor* dx = wrap(out->dx, image, "nhwc");
  gradine_tensor* dw = wrap(out->dw, filters, "oihw");
  gradine_tensor* dbias = wrap(out->dbias, channels, NULL);

  gradine_tensor *y, *dy;  // The library works out their shapes, and allocates them.
  check(gradine_tensor_create_deferred(&y));
  check(gradine_tensor_create_deferred(&dy));

  const gradine_conv_options conv = {.size = sizeof conv, .padding = GRADINE_INTS(1)};
  const gradine_max_pool_options pool = {.size = sizeof pool, .kernel = GRADINE_INTS(2)};
  check(gradine_conv(x, w, NULL, y, GRADINE_OVERWRITE, &conv, context));
  check(gradine_max_pool_backward(y, NULL, dz, dy, GRADINE_OVERWRITE, &pool, context));
  check(gradine_conv_backward_data(dy, w, dx, GRADINE_OVERWRITE, &conv, context));
  check(gradine_conv_backward_weights(x, dy, dw, dbias, GRADINE_ACCUMULATE, &conv, context));

  gradine_tensor* all[] = {x, w, dz, dx, dw, dbias, y, dy, NULL};
  for (gradine_tensor** tensor = all; *tensor != NULL; ++tensor) gradine_tensor_destroy(*tensor);
}

static int same_bits(const void* a, const void* b, size_t bytes) {
  return memcmp(a, b, bytes) == 0;
}

int main(void) {
  for (int i = 0; i < kPixels * kChannels; ++i) x_data[i] = (float)rand() / (float)RAND_MAX;
  for (int i = 0; i < kWeights; ++i) w_data[i] = (float)rand() / (float)RAND_MAX;
  for (int i = 0; i < kPixels / 4 * kChannels; ++i) dz_data[i] = 1;

  static Gradients alone, together;
  int started = 0;
  const gradine_context one = {.size = sizeof one, .threads = 1};
  const gradine_context mine = {
      .size = sizeof mine, .threads = kThreads, .parallel_for = on_own_threads, .pool = &started};
  backward(&one, &alone);
  backward(&mine, &together);

  // Each window passes on its 1, so a bias gradient counts a channel's windows.
  const int windows = kPixels / 4;
  const int same = same_bits(&alone, &together, sizeof alone);
  printf("%d jobs ran on our threads and gave %s bits; dbias is %g, for %d windows\n", started,
         same ? "the same" : "other", together.dbias[0], windows);
  return started > 0 && same && together.dbias[0] == (float)windows ? EXIT_SUCCESS : EXIT_FAILURE;
}
