#include "device/cpu.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"
#include "timing/clock.h"
#include "timing/flush.h"

typedef struct {
  tf_function function;
  const tf_argument *arguments; /* NULL until `call` is prepared */
  int count;
  tf_call call;
} cpu_kernel;

void tf_cpu_model(char *model, size_t capacity) {
  /* On ARM, /proc/cpuinfo names at most the architecture; the device tree names the board. */
  if (!tf_read_text("/proc/device-tree/model", model, capacity) && model[0]) return;
  if (!tf_read_field("/proc/cpuinfo", "Hardware", model, capacity)) return;
  char maker[16], part[16];
  if (!tf_read_field("/proc/cpuinfo", "CPU implementer", maker, sizeof maker) &&
      !tf_read_field("/proc/cpuinfo", "CPU part", part, sizeof part)) {
    snprintf(model, capacity, "ARM %s %s", maker, part);
  } else if (tf_read_field("/proc/cpuinfo", "model name", model, capacity)) {
    snprintf(model, capacity, "unknown");
  }
#if defined(__aarch64__) || defined(__arm__)
  /* Two instruction sets on one processor are two devices: no time carries over. */
  size_t used = strlen(model);
  snprintf(model + used, capacity - used, " %s", sizeof(void *) == 8 ? "aarch64" : "armv7");
#endif
}

static int describe(tf_buffer *json, tf_error *error) {
  (void)error;
  char model[128];
  tf_cpu_model(model, sizeof model);
  tf_buffer_printf(json, "{\"kind\":\"cpu\",\"index\":0,\"model\":");
  tf_buffer_json(json, model);
  tf_buffer_printf(json, "}");
  return 0;
}

/* A library that the board lacks is not the candidate's fault. The words are glibc's and musl's,
 * then Android's. */
static tf_status blame_loading(tf_error *error) {
  if (!strstr(error->text, ": No such file") && !strstr(error->text, "\" not found")) {
    return TF_BUILD_ERROR;
  }
  const char *fix = strstr(error->text, "libgomp.so")  ? "apt install libgomp1"
                    : strstr(error->text, "libomp.so") ? "apt install libomp5"
                                                       : "install that library";
  tf_fail(error, "%.800s\nFix: on the board, %s", error->text, fix);
  return TF_SETUP_FAULT;
}

/* The library is never closed, since OpenMP's threads would outlive their code, and neither is
 * its file, which keeps each path unique. Both go when the worker is recycled. */
static tf_status load(const tf_artifact *artifact, void **kernel, tf_error *error) {
  static cpu_kernel loaded;
  int fd = tf_memory_file("kernel");
  if (fd < 0 || tf_write_all(fd, artifact->binary.data, artifact->binary.size)) {
    tf_fail(error, "cannot hold the kernel in memory: %s", strerror(errno));
    return TF_DEVICE_FAULT;
  }
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  void *library = tf_module_open(path, error);
  if (!library) return blame_loading(error);
  if (!tf_module_find(library, artifact->entry, &loaded.function)) {
    tf_fail(error, "the library has no function named '%s'", artifact->entry);
    return TF_BUILD_ERROR;
  }
  loaded.arguments = NULL;
  *kernel = &loaded;
  return TF_OK;
}

static tf_status stage(void *kernel, const tf_argument *arguments, int count, tf_error *error) {
  cpu_kernel *cpu = kernel;
  if (cpu->arguments) return TF_OK;
  tf_value values[TF_MAX_ARGUMENTS];
  for (int i = 0; i < count; i++) {
    values[i] = (tf_value){.kind = TF_V_TENSOR, .tensor = arguments[i].tensor};
    values[i].tensor.data = (uintptr_t)arguments[i].data;
  }
  if (tf_call_prepare(&cpu->call, &cpu->function, values, count, error)) return TF_BUILD_ERROR;
  cpu->arguments = arguments;
  cpu->count = count;
  return TF_OK;
}

tf_status tf_cpu_run(tf_call *call, uint64_t calls, double *seconds, tf_error *error) {
  pid_t caller = getpid();
  int64_t start = tf_nanoseconds();
  int failed = tf_call_run(call, calls, error);
  *seconds = (double)(tf_nanoseconds() - start) * 1e-9;
  if (getpid() != caller) _exit(0); /* The kernel forked, and this is its child. */
  return failed ? TF_CRASH : TF_OK;
}

static tf_status run(void *kernel, uint64_t calls, double *seconds, tf_error *error) {
  return tf_cpu_run(&((cpu_kernel *)kernel)->call, calls, seconds, error);
}

static tf_status flush(void *kernel, tf_error *error) {
  (void)error;
  const cpu_kernel *cpu = kernel;
  for (int i = 0; i < cpu->count; i++) {
    tf_flush_range(cpu->arguments[i].data, cpu->arguments[i].bytes);
  }
  tf_flush_finish();
  return TF_OK;
}

static void unload(void *kernel) {
  cpu_kernel *cpu = kernel;
  if (cpu->arguments) tf_call_release(&cpu->call);
}

const tf_device tf_cpu_device = {"cpu", TF_CPU, describe, load, stage, run, NULL, flush, unload};
