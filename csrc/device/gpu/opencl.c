/* OpenCL devices. The artifact is source, which the driver compiles. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "device/gpu/opencl_api.h"
#include "timing/clock.h"

/* A worker has one context and one kernel at a time. */
static struct {
  const tf_opencl_unit *unit;
  void *context, *queue, *program, *kernel;
  const tf_artifact *artifact;
  tf_launch launch;
  int has_run;
} now;

/* The last programs built. A loaded kernel is called again and again, a final goes round its
 * leaders, and candidates may differ only in their launch; a phone takes seconds for each build. */
enum { KEPT_PROGRAMS = 8 };
static struct {
  tf_buffer text; /* the flags, a zero, and the source */
  void *program;
} kept[KEPT_PROGRAMS];

static tf_status judge(int result, tf_status status, const char *doing, tf_error *error) {
  if (!result) return TF_OK;
  tf_fail(error, "%s failed with %s (%d)", doing, tf_opencl_name(result), result);
  return status;
}

/* Drivers allocate at first use, so a shortage may show at any step. */
static tf_status judge_memory(int result, const char *doing, tf_error *error) {
  if (result != CL_MEM_OBJECT_ALLOCATION_FAILURE && result != CL_INVALID_BUFFER_SIZE &&
      result != CL_OUT_OF_HOST_MEMORY) {
    return judge(result, TF_DEVICE_FAULT, doing, error);
  }
  tf_fail(error,
          "the OpenCL device is out of memory (%s, in %s). Use smaller tensors, or end the other "
          "programs that use it",
          tf_opencl_name(result), doing);
  return TF_SETUP_FAULT;
}

static void *object(uint64_t buffer) { return (void *)(uintptr_t)buffer; }

static tf_status allocate(size_t bytes, uint64_t *buffer, tf_error *error) {
  int result;
  *buffer = (uintptr_t)tf_cl.CreateBuffer(now.context, CL_MEM_READ_WRITE, bytes, NULL, &result);
  return judge_memory(result, "allocating", error);
}

static void release(uint64_t buffer) { tf_cl.ReleaseMemObject(object(buffer)); }

static tf_status copy_in(uint64_t to, size_t at, const void *data, size_t bytes, tf_error *error) {
  int result = tf_cl.EnqueueWriteBuffer(now.queue, object(to), 0, at, bytes, data, 0, NULL, NULL);
  return judge_memory(result, "a copy to the device", error);
}

static tf_status copy_out(uint64_t from, size_t at, void *data, size_t bytes, tf_error *error) {
  int result = tf_cl.EnqueueReadBuffer(now.queue, object(from), 0, at, bytes, data, 0, NULL, NULL);
  /* Some drivers report a kernel's fault only at the next command. */
  return judge(result, result == CL_OUT_OF_RESOURCES ? TF_CRASH : TF_DEVICE_FAULT,
               "the copy that followed the kernel", error);
}

static tf_status zero(uint64_t buffer, size_t bytes, tf_error *error) {
  static const uint32_t ZEROS[4];
  int result = tf_cl.EnqueueFillBuffer(now.queue, object(buffer), ZEROS, sizeof ZEROS, 0, bytes, 0,
                                       NULL, NULL);
  return judge_memory(result, "flushing the cache", error);
}

static tf_status await_copies(tf_error *error) {
  return judge_memory(tf_cl.Finish(now.queue), "a copy", error);
}

static const tf_gpu_memory MEMORY = {allocate, release, copy_in, copy_out, zero, await_copies};
static tf_gpu gpu = {.memory = &MEMORY};

static void forget(int slot) {
  if (kept[slot].program) tf_cl.ReleaseProgram(kept[slot].program);
  kept[slot].program = NULL;
  tf_buffer_free(&kept[slot].text);
}

static tf_status open_context(int index, tf_error *error) {
  const tf_opencl_unit *units;
  int count = tf_opencl_list(&units, error), result;
  if (count < 0) return TF_DEVICE_FAULT; /* It was there when announced. */
  if (index >= count) {
    tf_fail(error, "there is no opencl device %d: this server has %d", index, count);
    return TF_SETUP_FAULT;
  }
  if (now.unit == &units[index]) return TF_OK;
  if (now.unit) {
    tf_gpu_clear(&gpu);
    for (int i = 0; i < KEPT_PROGRAMS; i++) forget(i);
    tf_cl.ReleaseCommandQueue(now.queue);
    tf_cl.ReleaseContext(now.context);
  }
  void *device = units[index].id;
  now.context = tf_cl.CreateContext(NULL, 1, &device, NULL, NULL, &result);
  if (!result) {
    now.queue = tf_cl.CreateCommandQueue(now.context, device, CL_QUEUE_PROFILING_ENABLE, &result);
  }
  now.unit = result ? NULL : &units[index];
  return judge(result, TF_DEVICE_FAULT, "opening the device", error);
}

/* The compiler's message, from the line of the first error on. */
static void explain_build(tf_error *error) {
  size_t size = 0;
  tf_cl.GetProgramBuildInfo(now.program, now.unit->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = size > 2 ? calloc(1, size + 1) : NULL;
  if (!log) return;
  tf_cl.GetProgramBuildInfo(now.program, now.unit->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  const char *start = strstr(log, "error");
  while (start && start > log && start[-1] != '\n') start--;
  tf_fail(error, "%s", start ? start : log);
  free(log);
}

static tf_status compile(tf_span source, tf_span options, tf_error *error) {
  char flags[4096];
  if (tf_span_text(options, flags, sizeof flags)) {
    tf_fail(error, "the compiler's flags are longer than %zu bytes", sizeof flags - 1);
    return TF_BUILD_ERROR;
  }
  int result;
  const char *text = (const char *)source.data;
  now.program = tf_cl.CreateProgramWithSource(now.context, 1, &text, &source.size, &result);
  if (result) return judge(result, TF_DEVICE_FAULT, "taking the source", error);
  result = tf_cl.BuildProgram(now.program, 1, &now.unit->id, flags, NULL, NULL);
  tf_status status = result == CL_COMPILER_NOT_AVAILABLE ? TF_SETUP_FAULT : TF_BUILD_ERROR;
  if (!judge(result, status, "compiling", error)) return TF_OK;
  explain_build(error);
  tf_cl.ReleaseProgram(now.program);
  return status;
}

static tf_status find_program(tf_span source, tf_span options, tf_error *error) {
  static int oldest;
  tf_buffer text = {0};
  tf_buffer_add(&text, options.data, options.size);
  tf_buffer_add(&text, "", 1);
  tf_buffer_add(&text, source.data, source.size);
  now.program = NULL;
  for (int i = 0; i < KEPT_PROGRAMS && !text.failed; i++) {
    int is_same =
        kept[i].text.size == text.size && !memcmp(kept[i].text.data, text.data, text.size);
    if (is_same) now.program = kept[i].program;
  }
  int was_kept = now.program != NULL;
  tf_status status = was_kept ? TF_OK : compile(source, options, error);
  if (was_kept || status) {
    tf_buffer_free(&text);
    return status;
  }
  forget(oldest);
  kept[oldest].text = text;
  kept[oldest].program = now.program;
  oldest = (oldest + 1) % KEPT_PROGRAMS;
  return TF_OK;
}

static void unload(void *kernel) {
  (void)kernel;
  if (now.kernel) tf_cl.ReleaseKernel(now.kernel);
  now.kernel = NULL;
  gpu.arguments = NULL;
}

static tf_status load(const tf_artifact *artifact, void **kernel, tf_error *error) {
  tf_span options;
  *kernel = &now;
  now.artifact = artifact;
  now.has_run = 0;
  tf_status status = tf_launch_parse(artifact, &now.launch, &options, error);
  if (!status) status = open_context(artifact->index, error);
  if (!status) status = find_program(artifact->binary, options, error);
  int result = 0;
  if (!status) now.kernel = tf_cl.CreateKernel(now.program, artifact->entry, &result);
  if (result) {
    tf_fail(error, "the source has no kernel named '%s' (%s); correct entry=", artifact->entry,
            tf_opencl_name(result));
    status = TF_BUILD_ERROR;
  }
  if (status) unload(kernel);
  return status;
}

/* Dynamic shared memory is one more parameter, after the outputs. */
static tf_status bind_arguments(const tf_argument *arguments, int count, tf_error *error) {
  uint32_t taken = 0, given = (uint32_t)count + (now.launch.shared_bytes > 0);
  tf_cl.GetKernelInfo(now.kernel, CL_KERNEL_NUM_ARGS, sizeof taken, &taken, NULL);
  if (taken != given) {
    tf_fail(error, "%s takes %u arguments, but is given %d%s", now.artifact->entry, (unsigned)taken,
            count, now.launch.shared_bytes ? " and shared memory" : "");
    return TF_BUILD_ERROR;
  }
  for (uint32_t i = 0; i < given; i++) {
    size_t bytes = (size_t)now.launch.shared_bytes;
    const void *value = NULL;
    void *buffer;
    if (i < (uint32_t)count) {
      int by_value = arguments[i].role == TF_SCALAR;
      buffer = object(gpu.residents[i].buffer);
      bytes = by_value ? arguments[i].bytes : sizeof buffer;
      value = by_value ? arguments[i].data : &buffer;
    }
    int result = tf_cl.SetKernelArg(now.kernel, i, bytes, value);
    if (!result) continue;
    tf_fail(error, "parameter %u of %s is not of the type that it is given (%s)", (unsigned)i,
            now.artifact->entry, tf_opencl_name(result));
    return TF_BUILD_ERROR;
  }
  return TF_OK;
}

/* Only the compiled kernel knows how much local memory it declares. */
static tf_status fit_kernel(tf_error *error) {
  uint64_t needed = 0, allowed = now.unit->limits.shared_bytes;
  tf_cl.GetKernelWorkGroupInfo(now.kernel, now.unit->id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof needed,
                               &needed, NULL);
  if (needed <= allowed) return TF_OK;
  tf_fail(error, "a block needs %" PRIu64 " bytes of shared memory, but the device allows %" PRIu64,
          needed, allowed);
  return TF_INVALID;
}

static tf_status stage(void *kernel, const tf_argument *arguments, int count, tf_error *error) {
  (void)kernel;
  int is_bound = gpu.arguments != NULL;
  tf_status status = tf_gpu_stage(&gpu, arguments, count, error);
  if (!status && !is_bound) status = bind_arguments(arguments, count, error);
  return status || is_bound ? status : fit_kernel(error);
}

static int enqueue(void **event) {
  size_t global[3], local[3];
  for (int i = 0; i < 3; i++) {
    global[i] = (size_t)now.launch.extent[i];
    local[i] = (size_t)now.launch.block[i];
  }
  return tf_cl.EnqueueNDRangeKernel(now.queue, now.kernel, (uint32_t)now.launch.dimensions, NULL,
                                    global, local[0] ? local : NULL, 0, NULL, event);
}

/* Above 0 while the command is under way, and an error below it. */
static int state_of(void *event) {
  int state = 0;
  tf_cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
  return state;
}

/* A first launch that compiles counts as loading until the kernel starts. */
static int enqueue_first(void **event) {
  now.artifact->compiling(1);
  int result = enqueue(event);
  if (!result) tf_cl.Flush(now.queue);
  for (double pause = 20e-6; !result && state_of(*event) > CL_RUNNING;) {
    tf_sleep(pause);
    pause = fmin(1.5 * pause, 500e-6);
  }
  now.artifact->compiling(0);
  return result;
}

static tf_status explain_refusal(int result, tf_error *error) {
  if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE) return judge_memory(result, "the launch", error);
  if (result != CL_OUT_OF_RESOURCES && result != CL_INVALID_WORK_GROUP_SIZE &&
      result != CL_INVALID_WORK_ITEM_SIZE && result != CL_INVALID_GLOBAL_WORK_SIZE) {
    return judge(result, TF_DEVICE_FAULT, "the launch", error);
  }
  size_t most = 0;
  tf_cl.GetKernelWorkGroupInfo(now.kernel, now.unit->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most,
                               &most, NULL);
  tf_fail(error, "the driver refused the launch (%s); it allows this kernel blocks of %zu threads",
          tf_opencl_name(result), most);
  return TF_INVALID;
}

static int add_time(void *event, double *seconds) {
  uint64_t start = 0, end = 0;
  int result = tf_cl.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &start, NULL);
  if (!result) result = tf_cl.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &end, NULL);
  *seconds += (double)(int64_t)(end - start) * 1e-9;
  return result;
}

static tf_status run_batch(int calls, double *seconds, tf_error *error) {
  void *events[TF_QUEUE_DEPTH];
  int queued = 0, refusal = 0, untimed = 0, had_run = now.has_run;
  while (!refusal && queued < calls) {
    int compiles = !now.has_run && now.unit->compiles_late;
    refusal = compiles ? enqueue_first(&events[queued]) : enqueue(&events[queued]);
    queued += !refusal;
    now.has_run = 1;
  }
  int fault = tf_cl.Finish(now.queue);
  for (int i = 0; i < queued; i++) {
    if (!fault) fault = state_of(events[i]);
    if (!fault && !untimed) untimed = add_time(events[i], seconds);
    tf_cl.ReleaseEvent(events[i]);
  }
  if (!fault && refusal && !had_run && !queued) return explain_refusal(refusal, error);
  if (!fault) fault = refusal; /* It launched before, so it has spoilt the queue since. */
  tf_status status = fault == CL_DEVICE_NOT_AVAILABLE ? TF_DEVICE_FAULT : TF_CRASH;
  if (fault) return judge(fault, status, "the kernel", error);
  return judge(untimed, TF_DEVICE_FAULT, "reading the device's clock", error);
}

static tf_status run(void *kernel, uint64_t calls, double *seconds, tf_error *error) {
  (void)kernel;
  gpu.is_unchecked = 1;
  *seconds = 0;
  tf_status status = TF_OK;
  for (uint64_t batch; !status && calls; calls -= batch) {
    batch = calls < TF_QUEUE_DEPTH ? calls : TF_QUEUE_DEPTH;
    status = run_batch((int)batch, seconds, error);
  }
  return status;
}

static tf_status collect(void *kernel, tf_error *error) {
  (void)kernel;
  return tf_gpu_collect(&gpu, error);
}

static tf_status flush(void *kernel, tf_error *error) {
  (void)kernel;
  return tf_gpu_flush(&gpu, now.unit->limits.cache_bytes, error);
}

const tf_device tf_opencl_device = {
    "opencl", TF_OPENCL, tf_opencl_describe, load, stage, run, collect, flush, unload};
