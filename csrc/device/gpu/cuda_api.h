/* The part of CUDA's driver interface that we use, so that building needs no toolkit. */
#ifndef TUNEFLEET_DEVICE_GPU_CUDA_API_H
#define TUNEFLEET_DEVICE_GPU_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

/* Results. */
enum {
  CU_INVALID_VALUE = 1,
  CU_OUT_OF_MEMORY = 2,
  CU_DEVICE_UNAVAILABLE = 46,
  CU_INVALID_DEVICE = 101,
  CU_INVALID_IMAGE = 200,
  CU_NO_BINARY_FOR_GPU = 209,
  CU_INVALID_PTX = 218,
  CU_JIT_COMPILER_NOT_FOUND = 221,
  CU_JIT_COMPILATION_DISABLED = 223,
  CU_INVALID_SOURCE = 300,
  CU_NOT_FOUND = 500,
  CU_ILLEGAL_ADDRESS = 700,
  CU_LAUNCH_OUT_OF_RESOURCES = 701,
  CU_LAUNCH_TIMEOUT = 702,
  CU_ASSERT = 710,
  CU_HARDWARE_STACK_ERROR = 714,
  CU_TENSOR_MEMORY_LEAK = 721,
  CU_INVALID_CLUSTER_SIZE = 912,
};

/* A device's attributes. Y and Z follow each X. */
enum {
  CU_MAX_THREADS = 1,
  CU_MAX_BLOCK_X = 2,
  CU_MAX_GRID_X = 5,
  CU_MAX_SHARED = 8,
  CU_WARP_SIZE = 10,
  CU_MULTIPROCESSORS = 16,
  CU_L2_BYTES = 38,
  CU_MAJOR = 75,
  CU_MINOR = 76,
  CU_MAX_SHARED_OPT_IN = 97,
};

/* A function's attributes. */
enum { CU_ITS_MAX_THREADS = 0, CU_ITS_SHARED = 1, CU_ITS_REGISTERS = 4, CU_ITS_MAX_DYNAMIC = 8 };

/* Each function's name, the suffix of its symbol, and its parameters. All return a result. */
#define TF_CUDA_FUNCTIONS(X)                                                                       \
  X(Init, "", (unsigned flags))                                                                    \
  X(DriverGetVersion, "", (int *version))                                                          \
  X(GetErrorName, "", (int result, const char **name))                                             \
  X(DeviceGetCount, "", (int *count))                                                              \
  X(DeviceGet, "", (int *device, int index))                                                       \
  X(DeviceGetName, "", (char *name, int capacity, int device))                                     \
  X(DeviceGetAttribute, "", (int *value, int attribute, int device))                               \
  X(DeviceTotalMem, "_v2", (size_t *bytes, int device))                                            \
  X(CtxCreate, "_v2", (void **context, unsigned flags, int device))                                \
  X(CtxDestroy, "_v2", (void *context))                                                            \
  X(CtxSynchronize, "", (void))                                                                    \
  X(MemGetInfo, "_v2", (size_t *free, size_t *total))                                              \
  X(MemAlloc, "_v2", (uint64_t *address, size_t bytes))                                            \
  X(MemFree, "_v2", (uint64_t address))                                                            \
  X(MemcpyHtoD, "_v2", (uint64_t to, const void *from, size_t bytes))                              \
  X(MemcpyDtoH, "_v2", (void *to, uint64_t from, size_t bytes))                                    \
  X(MemsetD8, "_v2", (uint64_t to, unsigned char value, size_t bytes))                             \
  X(ModuleLoadData, "", (void **module, const void *image))                                        \
  X(ModuleUnload, "", (void *module))                                                              \
  X(ModuleGetFunction, "", (void **function, void *module, const char *name))                      \
  X(FuncGetAttribute, "", (int *value, int attribute, void *function))                             \
  X(FuncSetAttribute, "", (void *function, int attribute, int value))                              \
  X(LaunchKernel, "",                                                                              \
    (void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, \
     unsigned shared, void *stream, void **parameters, void **extra))                              \
  X(EventCreate, "", (void **event, unsigned flags))                                               \
  X(EventRecord, "", (void *event, void *stream))                                                  \
  X(EventSynchronize, "", (void *event))                                                           \
  X(EventElapsedTime, "", (float *milliseconds, void *start, void *end))

#endif
