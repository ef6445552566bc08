#include "vta/drivers/machine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/system.h"
#include "vta/drivers/fpga.h"

bool vta_simulates(void) {
  const char *wish = getenv("TUNEFLEET_VTA_SIMULATOR");
  tf_error ignored;
  return wish && *wish ? strcmp(wish, "0") : !vta_detect_board(&ignored);
}

int vta_require_machine(tf_error *error) {
  tf_error cause;
  if (vta_simulates() || vta_detect_board(&cause)) return 0;
  return tf_fail(error, "%.800s; to offer VTA's simulator, start the server with --vta-simulator",
                 cause.text);
}

int vta_expected_config(vta_config *config, tf_error *error) {
  const char *given = getenv("TUNEFLEET_VTA_CONFIG");
  static char json[1 << 16];
  vta_geometry geometry = vta_simulates() ? vta_default_geometry : vta_fpga_likely_geometry();
  if (!given || !*given || (!strpbrk(given, "/.") && vta_parse_geometry_name(given, &geometry)))
    return vta_config_init(config, &geometry, error);
  if (*given == '{') return vta_parse_config_json(given, config, error);
  if (!tf_read_text(given, json, sizeof json)) return vta_parse_config_json(json, config, error);
  return tf_fail(error, "cannot read %.500s, which TUNEFLEET_VTA_CONFIG names", given);
}

bool vta_machine_is_open(const vta_machine *machine) { return machine->board || machine->sim; }

int vta_machine_open(vta_machine *machine, const vta_config *config, tf_error *error) {
  if (vta_require_machine(error)) return -1;
  machine->config = *config;
  if (vta_simulates()) return (machine->sim = vta_sim_new(config, NULL, error)) ? 0 : -1;
  if (!(machine->board = vta_board_open(config, error))) return -1;
  machine->memory = vta_board_memory(machine->board);
  return 0;
}

static void drop_simulated_memory(vta_machine *machine) {
  if (!machine->sim || !machine->memory.size) return;
  munmap(machine->memory.bytes, (size_t)machine->memory.size);
  machine->memory = (vta_dram){0};
}

void vta_machine_close(vta_machine *machine) {
  drop_simulated_memory(machine);
  vta_board_close(machine->board);
  vta_sim_free(machine->sim);
  memset(machine, 0, sizeof *machine);
}

int vta_machine_reserve(vta_machine *machine, uint64_t size, tf_error *error) {
  if (size <= machine->memory.size) return 0;
  if (machine->board)
    return tf_fail(error,
                   "the tensors take %llu bytes, and the board has %llu of contiguous memory; "
                   "raise TUNEFLEET_VTA_MEMORY_MB, or u-dma-buf's size",
                   (unsigned long long)size, (unsigned long long)machine->memory.size);
  drop_simulated_memory(machine);
  void *bytes = size > SIZE_MAX / 2 ? MAP_FAILED
                                    : mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (bytes == MAP_FAILED) return tf_fail(error, "out of memory for the simulator's DRAM");
  machine->memory = (vta_dram){.bytes = bytes, .size = size};
  return 0;
}

int vta_machine_sync(vta_machine *machine, size_t offset, size_t size, vta_direction direction,
                     tf_error *error) {
  return machine->board ? vta_board_sync(machine->board, offset, size, direction, error) : 0;
}
