/* Stands in for XRT and for libcma. The CPU's view is a private copy, as with a cache that never
 * evicts: the mock FPGA, which sees the file $TUNEFLEET_VTA_ROOT/dram, gets only what is flushed.
 * With COHERENT, as behind a Zynq-7000's ACP, both see one cache, and invalidating loses its data.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PHYSICAL = 0x18000000, POOL = 16 << 20 };

static uint8_t *cached, *dram;

static int open_in_root(const char *name, int flags) {
  char path[512];
  snprintf(path, sizeof path, "%s/%s", getenv("TUNEFLEET_VTA_ROOT"), name);
  return open(path, flags, 0600);
}

void *cma_alloc(uint32_t size, uint32_t cacheable) {
  if (size > POOL || !cacheable) return MAP_FAILED;
  const int fd = open_in_root("dram", O_RDWR);
  dram = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  return cached = COHERENT ? dram : calloc(size, 1);
}

void cma_free(void *bytes) {
  if (!COHERENT) free(bytes);
  close(open_in_root("freed", O_WRONLY | O_CREAT));
}

unsigned long cma_get_phy_addr(void *bytes) { return PHYSICAL + ((uint8_t *)bytes - cached); }

void cma_flush_cache(void *bytes, unsigned physical, int size) {
  if (!COHERENT) memcpy(dram + (physical - PHYSICAL), bytes, size);
}

void cma_invalidate_cache(void *bytes, unsigned physical, int size) {
  if (COHERENT)
    memset(bytes, 0, size);
  else
    memcpy(bytes, dram + (physical - PHYSICAL), size);
}

void *xrtDeviceOpen(unsigned index) { return index ? NULL : &dram; }
int xrtDeviceClose(void *device) { return !device; }

void *xrtBOAlloc(void *device, size_t size, uint64_t flags, uint32_t group) {
  void *buffer = device && !group ? cma_alloc(size, flags >> 24 & 1) : NULL;
  return buffer == MAP_FAILED ? NULL : buffer;
}

int xrtBOFree(void *buffer) {
  cma_free(buffer);
  return 0;
}

void *xrtBOMap(void *buffer) { return getenv("FAIL_TO_MAP") ? MAP_FAILED : buffer; }
uint64_t xrtBOAddress(void *buffer) { return cma_get_phy_addr(buffer); }

int xrtBOSync(void *buffer, int from_device, size_t size, size_t offset) {
  (from_device ? cma_invalidate_cache : cma_flush_cache)((uint8_t *)buffer + offset,
                                                         PHYSICAL + offset, size);
  return 0;
}
