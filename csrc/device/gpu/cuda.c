/* NVIDIA GPUs, through the driver alone. The host has compiled the kernel. */
#include <inttypes.h>

#include "device/gpu/cuda_api.h"
#include "device/gpu/gpu.h"
#include "timing/clock.h"

#define MEMBER(name, suffix, parameters) int(*name) parameters;
#define SYMBOL(name, suffix, parameters) {"cu" #name suffix, &cu.name},

/* For a killed worker's context to leave the GPU, and give up its memory. */
static const double LEAVING_SECONDS = 2;

static struct {
  TF_CUDA_FUNCTIONS(MEMBER)
} cu;

/* A worker has one context and one kernel at a time. */
static struct {
  void *context, *start, *end;
  int index, device;
  void *module, *function;
  tf_launch launch;
  void *parameters[TF_MAX_ARGUMENTS];
} now;

static const char *name_of(int result) {
  const char *name = NULL;
  return cu.GetErrorName(result, &name) || !name ? "an unknown CUDA error" : name;
}

static tf_status judge(int result, tf_status status, const char *doing, tf_error *error) {
  if (!result) return TF_OK;
  tf_fail(error, "%s failed with %s (%d)", doing, name_of(result), result);
  return status;
}

static tf_status allocate(size_t bytes, uint64_t *buffer, tf_error *error) {
  int result = cu.MemAlloc(buffer, bytes);
  if (result) *buffer = 0;
  if (result != CU_OUT_OF_MEMORY) return judge(result, TF_DEVICE_FAULT, "allocating", error);
  size_t free = 0, total = 0;
  cu.MemGetInfo(&free, &total);
  tf_fail(error,
          "the GPU is out of memory: %zu more bytes are needed, and %zu of %zu are free. Use "
          "smaller tensors, or end the other programs that use it",
          bytes, free, total);
  return TF_SETUP_FAULT;
}

static void release(uint64_t buffer) { cu.MemFree(buffer); }

static tf_status copy_in(uint64_t to, size_t at, const void *data, size_t bytes, tf_error *error) {
  return judge(cu.MemcpyHtoD(to + at, data, bytes), TF_DEVICE_FAULT, "a copy to the GPU", error);
}

static tf_status copy_out(uint64_t from, size_t at, void *data, size_t bytes, tf_error *error) {
  return judge(cu.MemcpyDtoH(data, from + at, bytes), TF_DEVICE_FAULT, "a copy back", error);
}

/* Left running, so that the next launch is queued by the time that its start is stamped. */
static tf_status zero(uint64_t buffer, size_t bytes, tf_error *error) {
  return judge(cu.MemsetD8(buffer, 0, bytes), TF_DEVICE_FAULT, "flushing the cache", error);
}

static tf_status await_copies(tf_error *error) {
  return judge(cu.CtxSynchronize(), TF_DEVICE_FAULT, "a copy", error);
}

static const tf_gpu_memory MEMORY = {allocate, release, copy_in, copy_out, zero, await_copies};
static tf_gpu gpu = {.memory = &MEMORY};

static int count_devices(int *count, tf_error *error) {
  static const char *const PATHS[] = {"libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1", NULL};
  static const tf_symbol SYMBOLS[] = {TF_CUDA_FUNCTIONS(SYMBOL){0}};
  if (sizeof(void *) < 8) return tf_fail(error, "CUDA needs a 64-bit server");
  if (tf_driver_open("TUNEFLEET_CUDA_LIBRARY", PATHS, SYMBOLS, error)) return -1;
  int result = cu.Init(0);
  if (!result) result = cu.DeviceGetCount(count);
  if (!result && *count > 0) return 0;
  return tf_fail(error, "the driver finds no GPU (%s). Check nvidia-smi and CUDA_VISIBLE_DEVICES",
                 name_of(result));
}

static int attribute(int device, int which) {
  int value = 0;
  return cu.DeviceGetAttribute(&value, which, device) ? 0 : value;
}

static uint64_t shared_limit(int device) {
  int plain = attribute(device, CU_MAX_SHARED), opted = attribute(device, CU_MAX_SHARED_OPT_IN);
  return (uint64_t)(opted > plain ? opted : plain);
}

static int describe(tf_buffer *json, tf_error *error) {
  int count, driver = 0;
  if (count_devices(&count, error)) return -1;
  cu.DriverGetVersion(&driver);
  for (int index = 0, device; index < count; index++) {
    char model[256] = "";
    size_t memory = 0;
    int result = cu.DeviceGet(&device, index);
    if (!result) result = cu.DeviceGetName(model, sizeof model - 1, device);
    if (!result) result = cu.DeviceTotalMem(&memory, device);
    if (judge(result, TF_SETUP_FAULT, "asking after a GPU", error)) return -1;
    tf_gpu_limits limits = {.threads = (uint64_t)attribute(device, CU_MAX_THREADS),
                            .shared_bytes = shared_limit(device),
                            .memory = memory,
                            .allocation = memory,
                            .compute_units = (uint64_t)attribute(device, CU_MULTIPROCESSORS),
                            .cache_bytes = (uint64_t)attribute(device, CU_L2_BYTES)};
    for (int i = 0; i < 3; i++) limits.block[i] = (uint64_t)attribute(device, CU_MAX_BLOCK_X + i);
    tf_gpu_describe(json, "cuda", index, model, &limits);
    tf_buffer_printf(
        json,
        ",\"is_gpu\":true,\"max_grid\":[%d,%d,%d],\"warp_size\":%d,\"arch\":\"sm_%d%d\","
        "\"driver\":\"%d.%d\"}}",
        attribute(device, CU_MAX_GRID_X), attribute(device, CU_MAX_GRID_X + 1),
        attribute(device, CU_MAX_GRID_X + 2), attribute(device, CU_WARP_SIZE),
        attribute(device, CU_MAJOR), attribute(device, CU_MINOR), driver / 1000,
        driver % 1000 / 10);
  }
  return 0;
}

static int is_taken(int result) {
  return result == CU_OUT_OF_MEMORY || result == CU_DEVICE_UNAVAILABLE ||
         result == CU_INVALID_DEVICE;
}

static int create_context(void) {
  double deadline = tf_now() + LEAVING_SECONDS;
  int result;
  while (is_taken(result = cu.CtxCreate(&now.context, 0, now.device)) && tf_now() < deadline) {
    tf_sleep(0.05);
  }
  if (result) now.context = NULL;
  return result;
}

static tf_status open_context(int index, tf_error *error) {
  if (now.context && now.index == index) return TF_OK;
  tf_gpu_clear(&gpu);
  if (now.context) cu.CtxDestroy(now.context);
  now.context = NULL;
  int count;
  if (count_devices(&count, error)) return TF_DEVICE_FAULT; /* It was there when announced. */
  if (index >= count) {
    tf_fail(error, "there is no cuda device %d: this server has %d", index, count);
    return TF_SETUP_FAULT;
  }
  now.index = index;
  int result = cu.DeviceGet(&now.device, index);
  if (!result) result = create_context();
  if (is_taken(result)) {
    tf_fail(error,
            "cuda device %d is full, or kept for another process (%s, %d). End the programs that "
            "nvidia-smi lists, or choose another GPU with device_index=",
            index, name_of(result), result);
    return TF_SETUP_FAULT;
  }
  if (!result) result = cu.EventCreate(&now.start, 0);
  if (!result) result = cu.EventCreate(&now.end, 0);
  return judge(result, TF_DEVICE_FAULT, "opening the GPU", error);
}

/* The limits that only the compiled function knows. */
static tf_status fit_function(tf_error *error) {
  int most_threads = 0, registers = 0, fixed = 0;
  int result = cu.FuncGetAttribute(&most_threads, CU_ITS_MAX_THREADS, now.function);
  if (!result) result = cu.FuncGetAttribute(&registers, CU_ITS_REGISTERS, now.function);
  if (!result) result = cu.FuncGetAttribute(&fixed, CU_ITS_SHARED, now.function);
  if (result) return judge(result, TF_DEVICE_FAULT, "asking after the kernel", error);
  const uint64_t *block = now.launch.block, dynamic = now.launch.shared_bytes;
  double threads = (double)block[0] * (double)block[1] * (double)block[2];
  if (threads > most_threads) {
    tf_fail(error, "a block has %.0f threads, but this kernel, with %d registers each, allows %d",
            threads, registers, most_threads);
    return TF_INVALID;
  }
  if ((uint64_t)fixed + dynamic > shared_limit(now.device)) {
    tf_fail(error, "a block needs %" PRIu64 " bytes of shared memory, but the GPU allows %" PRIu64,
            (uint64_t)fixed + dynamic, shared_limit(now.device));
    return TF_INVALID;
  }
  if (dynamic) result = cu.FuncSetAttribute(now.function, CU_ITS_MAX_DYNAMIC, (int)dynamic);
  return judge(result, TF_INVALID, "asking for dynamic shared memory", error);
}

static tf_status load_module(const tf_artifact *artifact, tf_error *error) {
  tf_buffer image = {0}; /* aligned, and terminated as PTX must be */
  tf_buffer_add(&image, artifact->binary.data, artifact->binary.size);
  tf_buffer_add(&image, "", 1);
  int result = image.failed ? CU_OUT_OF_MEMORY : cu.ModuleLoadData(&now.module, image.data);
  tf_buffer_free(&image);
  int refuses_ptx = result >= CU_JIT_COMPILER_NOT_FOUND && result <= CU_JIT_COMPILATION_DISABLED;
  if (result == CU_INVALID_IMAGE || result == CU_INVALID_SOURCE || result == CU_NO_BINARY_FOR_GPU ||
      refuses_ptx) {
    tf_fail(error,
            "the driver cannot load this NVRTC's code (%s). Update it, or use an older NVRTC",
            name_of(result));
    return TF_SETUP_FAULT;
  }
  int is_its_own = result == CU_INVALID_PTX || result == CU_OUT_OF_MEMORY;
  return judge(result, is_its_own ? TF_BUILD_ERROR : TF_DEVICE_FAULT, "loading the kernel", error);
}

static void unload(void *kernel) {
  (void)kernel;
  cu.ModuleUnload(now.module);
  gpu.arguments = NULL;
}

static tf_status load(const tf_artifact *artifact, void **kernel, tf_error *error) {
  tf_span options;
  *kernel = &now;
  tf_status status = tf_launch_parse(artifact, &now.launch, &options, error);
  if (!status) status = open_context(artifact->index, error);
  if (!status) status = load_module(artifact, error);
  if (status) return status;
  int result = cu.ModuleGetFunction(&now.function, now.module, artifact->entry);
  int is_its_own = result == CU_NOT_FOUND || result == CU_OUT_OF_MEMORY;
  status = judge(result, is_its_own ? TF_BUILD_ERROR : TF_DEVICE_FAULT, "finding the entry", error);
  if (!status) status = fit_function(error);
  if (status) unload(kernel);
  return status;
}

static tf_status stage(void *kernel, const tf_argument *arguments, int count, tf_error *error) {
  (void)kernel;
  for (int i = 0; i < count; i++) {
    int by_value = arguments[i].role == TF_SCALAR;
    now.parameters[i] = by_value ? arguments[i].data : &gpu.residents[i].buffer;
  }
  return tf_gpu_stage(&gpu, arguments, count, error);
}

/* Whose fault a failed launch is. A refusal leaves the context sound; all else spoils it. */
static tf_status blame(int result) {
  if (result == CU_LAUNCH_TIMEOUT) return TF_TIMEOUT;
  if (result == CU_ILLEGAL_ADDRESS || result == CU_ASSERT ||
      (result >= CU_HARDWARE_STACK_ERROR && result <= CU_TENSOR_MEMORY_LEAK)) {
    return TF_CRASH;
  }
  int is_refusal = result == CU_INVALID_VALUE || result == CU_OUT_OF_MEMORY ||
                   result == CU_LAUNCH_OUT_OF_RESOURCES || result == CU_INVALID_CLUSTER_SIZE;
  return is_refusal && !cu.CtxSynchronize() ? TF_INVALID : TF_DEVICE_FAULT;
}

static int run_batch(uint64_t calls, float *milliseconds) {
  const uint64_t *grid = now.launch.extent, *block = now.launch.block;
  int result = cu.EventRecord(now.start, NULL);
  while (!result && calls--) {
    result = cu.LaunchKernel(now.function, (unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2],
                             (unsigned)block[0], (unsigned)block[1], (unsigned)block[2],
                             (unsigned)now.launch.shared_bytes, NULL, now.parameters, NULL);
  }
  if (!result) result = cu.EventRecord(now.end, NULL);
  if (!result) result = cu.EventSynchronize(now.end);
  return result ? result : cu.EventElapsedTime(milliseconds, now.start, now.end);
}

static tf_status run(void *kernel, uint64_t calls, double *seconds, tf_error *error) {
  (void)kernel;
  gpu.is_unchecked = 1;
  *seconds = 0;
  for (uint64_t batch; calls; calls -= batch) {
    float milliseconds;
    batch = calls < TF_QUEUE_DEPTH ? calls : TF_QUEUE_DEPTH;
    int result = run_batch(batch, &milliseconds);
    if (result) return judge(result, blame(result), "the kernel", error);
    *seconds += milliseconds * 1e-3;
  }
  return TF_OK;
}

static tf_status collect(void *kernel, tf_error *error) {
  (void)kernel;
  return tf_gpu_collect(&gpu, error);
}

static tf_status flush(void *kernel, tf_error *error) {
  (void)kernel;
  return tf_gpu_flush(&gpu, (uint64_t)attribute(now.device, CU_L2_BYTES), error);
}

const tf_device tf_cuda_device = {"cuda", TF_CUDA, describe, load,  stage,
                                  run,    collect, flush,    unload};
