#include "vta/drivers/contiguous.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, DEFAULT_MIB = 64, LEAST_MIB = 4, MOST_MIB = 1024 };

static size_t wanted_bytes(void) {
  const char *text = getenv("TUNEFLEET_VTA_MEMORY_MB");
  const long megabytes = text ? strtol(text, NULL, 10) : DEFAULT_MIB;
  return (size_t)(megabytes < LEAST_MIB  ? LEAST_MIB
                  : megabytes > MOST_MIB ? MOST_MIB
                                         : megabytes) *
         MIB;
}

static vta_path attribute(const vta_contiguous *block, const char *name) {
  vta_path path;
  snprintf(path.text, sizeof path.text, "%.450s/%s", block->folder.text, name);
  return path;
}

static int write_number(const vta_contiguous *block, const char *name, size_t value,
                        tf_error *error) {
  char text[24];
  snprintf(text, sizeof text, "%zu", value);
  return vta_write_attribute(attribute(block, name), text, error);
}

static int udmabuf_sync(vta_contiguous *block, size_t offset, size_t size, vta_direction direction,
                        tf_error *error) {
  const bool to_device = direction == VTA_TO_DEVICE;
  if (write_number(block, "sync_offset", offset, error) ||
      write_number(block, "sync_size", size, error) ||
      write_number(block, "sync_direction", to_device ? 1 : 2, error))
    return -1;
  return write_number(block, to_device ? "sync_for_device" : "sync_for_cpu", 1, error);
}

static void udmabuf_release(vta_contiguous *block) { munmap(block->bytes, block->size); }

static int udmabuf_open(vta_contiguous *block, tf_error *error) {
  char address[32], size[32];
  block->folder = vta_rooted("/sys/class/u-dma-buf/udmabuf0");
  if (access(block->folder.text, F_OK)) block->folder = vta_rooted("/sys/class/udmabuf/udmabuf0");
  if (vta_read_attribute(attribute(block, "phys_addr"), address, sizeof address) ||
      vta_read_attribute(attribute(block, "size"), size, sizeof size))
    return tf_fail(error, "there is no /sys/class/u-dma-buf/udmabuf0");
  block->physical = strtoull(address, NULL, 16);
  block->size = (size_t)strtoull(size, NULL, 10);
  if (block->size < LEAST_MIB * MIB)
    return tf_fail(error, "udmabuf0 has %zu bytes, and %d MiB are needed", block->size, LEAST_MIB);
  const vta_path device = vta_rooted("/dev/udmabuf0");
  const int fd = open(device.text, O_RDWR | O_CLOEXEC);
  block->bytes =
      fd < 0 ? MAP_FAILED : mmap(NULL, block->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  const int status = block->bytes == MAP_FAILED ? vta_fail_on(error, "map", device) : 0;
  if (fd >= 0) close(fd);
  block->sync = udmabuf_sync;
  block->release = udmabuf_release;
  return status;
}

/* Fills `functions`, a struct of as many function pointers as there are names. */
static int bind_library(const char *const *paths, const char *const *names, void *functions,
                        tf_error *error) {
  void *library = NULL;
  for (const char *const *path = paths; *path && !library; path++) {
    const vta_path file = vta_rooted("%s", *path);
    if (access(file.text, F_OK)) continue;
    if (!(library = dlopen(file.text, RTLD_NOW))) return tf_fail(error, "%s", dlerror());
  }
  if (!library) return tf_fail(error, "there is no %s", paths[0]);
  for (size_t n = 0; names[n]; n++) {
    void *function = dlsym(library, names[n]);
    if (!function) return tf_fail(error, "its library has no %s", names[n]);
    memcpy((char *)functions + n * sizeof function, &function, sizeof function);
  }
  return 0;
}

/* XRT's C API of 2020.2 and later, which has stayed put while the ioctls beneath it changed. */
static struct {
  void *(*open)(unsigned index);
  int (*close)(void *device);
  void *(*allocate)(void *device, size_t size, uint64_t flags, uint32_t group);
  int (*free)(void *buffer);
  void *(*map)(void *buffer);
  uint64_t (*address)(void *buffer);
  int (*sync)(void *buffer, int direction, size_t size, size_t offset);
} xrt;

static int xrt_sync(vta_contiguous *block, size_t offset, size_t size, vta_direction direction,
                    tf_error *error) {
  const int status = xrt.sync(block->handle, direction == VTA_FROM_DEVICE, size, offset);
  return status ? tf_fail(error, "xrtBOSync failed with %d", status) : 0;
}

static void xrt_release(vta_contiguous *block) {
  if (block->handle) xrt.free(block->handle);
  xrt.close(block->device);
}

static int xrt_open(vta_contiguous *block, tf_error *error) {
  static const char *const paths[] = {"/usr/lib/libxrt_coreutil.so.2",
                                      "/usr/lib64/libxrt_coreutil.so.2",
                                      "/usr/lib/aarch64-linux-gnu/libxrt_coreutil.so.2",
                                      "/opt/xilinx/xrt/lib/libxrt_coreutil.so.2", NULL};
  static const char *const names[] = {"xrtDeviceOpen", "xrtDeviceClose", "xrtBOAlloc", "xrtBOFree",
                                      "xrtBOMap",      "xrtBOAddress",   "xrtBOSync",  NULL};
  const uint64_t cacheable = 1 << 24;
  if (bind_library(paths, names, &xrt, error)) return -1;
  if (!(block->device = xrt.open(0)))
    return tf_fail(error, "xrtDeviceOpen failed; is zocl loaded, and may this user open /dev/dri?");
  for (block->size = wanted_bytes(); block->size >= LEAST_MIB * MIB; block->size /= 2)
    if ((block->handle = xrt.allocate(block->device, block->size, cacheable, 0))) break;
  block->bytes = block->handle ? xrt.map(block->handle) : NULL;
  if (!block->bytes || block->bytes == MAP_FAILED) { /* it passes on what mmap returned */
    xrt_release(block);
    return tf_fail(error, "it could not allocate and map even %d MiB", LEAST_MIB);
  }
  block->physical = xrt.address(block->handle);
  block->sync = xrt_sync;
  block->release = xrt_release;
  return 0;
}

static struct {
  void *(*allocate)(uint32_t size, uint32_t cacheable);
  void (*free)(void *bytes);
  unsigned long (*address)(void *bytes);
  void (*flush)(void *bytes, unsigned physical, int size);
  void (*invalidate)(void *bytes, unsigned physical, int size);
} cma;

static int cma_sync(vta_contiguous *block, size_t offset, size_t size, vta_direction direction,
                    tf_error *error) {
  (void)error;
  (direction == VTA_TO_DEVICE ? cma.flush : cma.invalidate)(
      block->bytes + offset, (unsigned)(block->physical + offset), (int)size);
  return 0;
}

static void cma_release(vta_contiguous *block) { cma.free(block->bytes); }

static int cma_open(vta_contiguous *block, tf_error *error) {
  static const char *const paths[] = {"/usr/lib/libcma.so", NULL};
  static const char *const names[] = {
      "cma_alloc", "cma_free", "cma_get_phy_addr", "cma_flush_cache", "cma_invalidate_cache", NULL};
  /* Some images keep the library after their kernel lost the driver that it needs. */
  if (access(vta_rooted("/dev/xlnk").text, F_OK)) return tf_fail(error, "there is no /dev/xlnk");
  if (bind_library(paths, names, &cma, error)) return -1;
  for (block->size = wanted_bytes(); block->size >= LEAST_MIB * MIB; block->size /= 2) {
    void *bytes = cma.allocate((uint32_t)block->size, 1); /* its header gives -1 for a failure */
    if ((block->bytes = bytes == MAP_FAILED ? NULL : bytes)) break;
  }
  if (!block->bytes) return tf_fail(error, "it could not allocate even %d MiB", LEAST_MIB);
  block->physical = cma.address(block->bytes);
  block->outlives_process = true;
  block->sync = cma_sync;
  block->release = cma_release;
  return 0;
}

int vta_contiguous_open(vta_contiguous *block, uint64_t reach, tf_error *error) {
  static const struct {
    const char *name;
    int (*open)(vta_contiguous *block, tf_error *error);
  } allocators[] = {{"u-dma-buf", udmabuf_open}, {"XRT", xrt_open}, {"libcma", cma_open}};
  char tried[800] = "";
  for (size_t n = 0; n < sizeof allocators / sizeof *allocators; n++) {
    *block = (vta_contiguous){0};
    if (!allocators[n].open(block, error)) {
      if (block->physical < reach && block->size <= reach - block->physical) return 0;
      block->release(block);
      tf_fail(error, "its memory at 0x%llx is beyond the 0x%llx that the FPGA reaches",
              (unsigned long long)block->physical, (unsigned long long)reach);
    }
    const size_t used = strlen(tried);
    snprintf(tried + used, sizeof tried - used, " %s: %.200s.", allocators[n].name, error->text);
  }
  *block = (vta_contiguous){0};
  return tf_fail(error,
                 "no contiguous memory for VTA.%s Load u-dma-buf, for example with "
                 "'modprobe u-dma-buf udmabuf0=67108864'",
                 tried);
}
