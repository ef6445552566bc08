#include "device/vta_host.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/cpu.h"
#include "vta/drivers/bitstream.h"
#include "vta/drivers/fpga.h"
#include "vta/drivers/machine.h"
#include "vta/runtime/api.h"

static struct {
  uint8_t *array, *copy;
  size_t bytes;
} loans[TF_MAX_ARGUMENTS];
static int loan_count;

static int take_error(tf_error *error) {
  const char *text = VTATakeError();
  return text ? tf_fail(error, "VTA: %s", text) : 0;
}

/* A module does not say its geometry, but the last two axes of a packed image or filter do. */
static int check_packing(const tf_tensor *tensor, tf_error *error) {
  vta_config config;
  if (tensor->ndim != 6) return 0;
  if (vta_expected_config(&config, error)) return -1;
  const long long rows = tensor->shape[4], block = tensor->shape[5];
  if (block == config.block && (rows == config.batch || rows == config.block)) return 0;
  return tf_fail(error,
                 "an array is packed in blocks of %lldx%lld, and this VTA is %s; call "
                 "reconfig_runtime with the module's configuration, or start the server with its "
                 "vta_config.json in TUNEFLEET_VTA_CONFIG",
                 rows, block, vta_geometry_name(&config.geometry).text);
}

int tf_vta_lend(const tf_tensor *tensor, uint8_t **data, size_t bytes, tf_error *error) {
  if (tensor->place.type != TF_EXT_DEV) return 0;
  if (check_packing(tensor, error)) return -1;
  int n = 0;
  while (n < loan_count && loans[n].array != *data) n++;
  if (n == loan_count) {
    VTAKeepErrors();
    if (!(loans[n].copy = VTABufferAlloc(bytes))) return take_error(error);
    memcpy(loans[n].copy, *data, bytes);
    loans[n].array = *data;
    loans[loan_count++].bytes = bytes;
  }
  *data = loans[n].copy;
  return 0;
}

tf_status tf_vta_run(tf_call *call, uint64_t calls, double *seconds, tf_error *error) {
  VTAKeepErrors();
  tf_module_set_ext_dev(VTABufferAlloc, VTABufferFree);
  const double before = VTADeviceSeconds();
  const tf_status status = tf_cpu_run(call, calls, seconds, error);
  if (VTADeviceSeconds() > before && vta_simulates()) *seconds = VTADeviceSeconds() - before;
  return take_error(error) ? TF_CRASH : status;
}

void tf_vta_give_back(void) {
  for (int n = 0; n < loan_count; n++) memcpy(loans[n].array, loans[n].copy, loans[n].bytes);
  loan_count = 0;
  VTARuntimeShutdown();
}

static int program_file(const char *path, const vta_config *expected, tf_error *error) {
  if (expected && vta_bitstream_check_name(path, &expected->geometry, error)) return -1;
  const vta_board_type *board = vta_detect_board(error);
  const int lock = board ? vta_fpga_lock(error) : -1;
  if (lock < 0) return -1;
  const int status = vta_fpga_program(board, path, true, error);
  close(lock);
  return status;
}

int tf_vta_program(const char *path, tf_error *error) {
  const bool is_configured = getenv("TUNEFLEET_VTA_CONFIG");
  vta_config config;
  if (vta_require_machine(error) || vta_expected_config(&config, error)) return -1;
  if (vta_simulates()) return 0;
  if (*path && program_file(path, is_configured ? &config : NULL, error)) return -1;
  if (*path && !is_configured) return 0; /* Its geometry is proved when a kernel names one. */
  vta_board *board = vta_board_open(&config, error);
  vta_board_close(board);
  return board ? 0 : -1;
}
