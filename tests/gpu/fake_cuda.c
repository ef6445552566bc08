/* A stand-in for libcuda with two GPUs. It is built against NVIDIA's own header, so the symbols and
 * numbers that the server uses are checked against the real ones.
 *
 * It runs no GPU code: every kernel is taken for scale(const float *, int n, int fault, float *),
 * which doubles its input, or goes wrong as `fault` says. A positive fault is a CUresult that
 * spoils the context for good, as on a real GPU. Each launch takes 2 us for each block. */
#define _GNU_SOURCE
#include <cuda.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The header renames these to newer versions, but drivers keep both. */
#undef cuCtxCreate
#undef cuEventElapsedTime

enum { HANG = -1, OVERRUN = -2, SPOIL_INPUT = -3, REFUSE = -4, SPOIL_LATER = -5, ECC_ONCE = -6 };
enum { MEMORY = 64 << 20, QUEUE = 1000, STATIC_SHARED = 1024, FUNCTION_THREADS = 512 };

static CUresult spoilt;
static size_t used;
static int pending, launches, dynamic_limit;
static double clock_ms;

#define ALIVE \
  if (spoilt) return spoilt

static long setting(const char *name, long otherwise) {
  return getenv(name) ? atol(getenv(name)) : otherwise;
}

static void trace(const char *what, size_t number) {
  FILE *file = getenv("FAKE_TRACE") ? fopen(getenv("FAKE_TRACE"), "a") : NULL;
  if (!file) return;
  fprintf(file, "%s %zu\n", what, number);
  fclose(file);
}

CUresult cuInit(unsigned flags) { return setting("FAKE_INIT", 0); }
CUresult cuDriverGetVersion(int *version) { return *version = setting("FAKE_DRIVER", 13090), 0; }
CUresult cuDeviceGetCount(int *count) { return *count = 2, 0; }
CUresult cuDeviceGet(CUdevice *device, int index) { return *device = 10 + index, 0; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { return *bytes = MEMORY, 0; }

CUresult cuGetErrorName(CUresult result, const char **name) {
#define NAME(error) \
  if (result == error) return *name = #error, 0
  NAME(CUDA_ERROR_NO_DEVICE);
  NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
  NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  return *name = NULL, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  return snprintf(name, capacity, "Fake GPU %d", device - 10), 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
      [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
      [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
      [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
      [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
      [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = 2147483647,
      [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
      [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
      [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 48 << 10,
      [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 99 << 10,
      [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
      [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 28,
      [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 5 << 20,
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = device == 10 ? 8 : 7,
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = device == 10 ? 6 : 5,
  };
  return *value = values[which], 0;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  static int attempts;
  if (attempts++ < setting("FAKE_TAKEN", 0)) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  trace("context", device - 10);
  return *context = (CUcontext)&used, 0;
}

CUresult cuCtxDestroy(CUcontext context) { return spoilt; }
CUresult cuCtxSynchronize(void) { return pending = 0, spoilt; }

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return *free = setting("FAKE_FREE", MEMORY) - used, *total = MEMORY, spoilt;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  ALIVE;
  if (used + bytes > (size_t)setting("FAKE_FREE", MEMORY)) return CUDA_ERROR_OUT_OF_MEMORY;
  size_t *block = malloc(bytes + 16);
  used += block[0] = bytes;
  return *address = (CUdeviceptr)(block + 2), 0;
}

CUresult cuMemFree(CUdeviceptr address) {
  size_t *block = (size_t *)address - 2;
  used -= block[0];
  return free(block), spoilt;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  trace("upload", bytes);
  return memcpy((void *)to, from, bytes), spoilt;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return memcpy(to, (void *)from, bytes), spoilt;
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
  trace("memset", bytes);
  clock_ms += 1;
  return memset((void *)to, value, bytes), spoilt;
}

/* The module is a copy of the image, whose section headers or program headers come last. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  ALIVE;
  const Elf64_Ehdr *elf = image;
  if (memcmp(image, ELFMAG, SELFMAG) || elf->e_machine != EM_CUDA) return CUDA_ERROR_INVALID_IMAGE;
  if (setting("FAKE_LOAD", 0)) return setting("FAKE_LOAD", 0);
  return *module = memcpy(malloc(elf->e_shoff), image, elf->e_shoff), 0;
}

CUresult cuModuleUnload(CUmodule module) { return free(module), spoilt; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  char section[300];
  size_t size = sprintf(section, ".text.%s", name) + 1;
  if (!memmem(module, ((Elf64_Ehdr *)module)->e_shoff, section, size)) return CUDA_ERROR_NOT_FOUND;
  launches = 0;
  dynamic_limit = (48 << 10) - STATIC_SHARED;
  return *function = (CUfunction)module, spoilt;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
  const int values[CU_FUNC_ATTRIBUTE_MAX] = {
      [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = FUNCTION_THREADS,
      [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = STATIC_SHARED,
      [CU_FUNC_ATTRIBUTE_NUM_REGS] = 128,
  };
  return *value = values[which], spoilt;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return dynamic_limit = value, spoilt;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void **parameters, void **extra) {
  ALIVE;
  float *in = *(float **)parameters[0], *out = *(float **)parameters[3];
  int n = *(int *)parameters[1], fault = *(int *)parameters[2];
  if (shared > (unsigned)dynamic_limit) return CUDA_ERROR_INVALID_VALUE;
  if (fault == REFUSE) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (++pending > QUEUE) return CUDA_ERROR_OUT_OF_MEMORY;
  if (fault == HANG) pause();
  if (fault == ECC_ONCE && !unlink(getenv("FAKE_FUSE"))) spoilt = CUDA_ERROR_ECC_UNCORRECTABLE;
  if (fault > 0) spoilt = fault;
  size_t threads = (size_t)gx * gy * gz * bx * by * bz;
  for (size_t i = 0; i < threads && i < (size_t)n; i++) out[i] = 2 * in[i];
  if (fault == OVERRUN) out[n + 1] = 0;
  if (fault == SPOIL_INPUT || (fault == SPOIL_LATER && launches)) in[n - 1] = 42;
  launches++;
  clock_ms += 0.002 * gx * gy * gz;
  return 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) { return *event = malloc(8), spoilt; }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return *(double *)event = clock_ms, spoilt;
}
CUresult cuEventSynchronize(CUevent event) { return cuCtxSynchronize(); }

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return *milliseconds = *(double *)end - *(double *)start, spoilt;
}
