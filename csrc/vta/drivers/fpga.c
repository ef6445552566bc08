#include "vta/drivers/fpga.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "timing/clock.h"
#include "vta/drivers/bitstream.h"

#define MANAGER "/sys/class/fpga_manager/fpga0"
#define FIRMWARE "tunefleet-vta.bin"
#define RECORD "/run/tunefleet-vta.loaded" /* /run is emptied by a reboot */

static const double LOCK_SECONDS = 5; /* for a killed worker's last run to end */

typedef struct {
  vta_loaded loaded;
  int64_t changed[2];
} record;

/* Others program the FPGA by putting a file in /lib/firmware and naming it to the manager. */
static void note_changes(int64_t *changed) {
  const vta_path paths[] = {vta_rooted(MANAGER "/firmware"), vta_rooted("/lib/firmware")};
  for (int n = 0; n < 2; n++) {
    struct stat about = {0};
    stat(paths[n].text, &about);
    changed[n] = (int64_t)about.st_mtim.tv_sec * 1000000000 + about.st_mtim.tv_nsec;
  }
}

static int remember(const vta_loaded *loaded, tf_error *error) {
  record saved = {.loaded = *loaded};
  note_changes(saved.changed);
  return vta_write_file(vta_rooted(RECORD), &saved, sizeof saved, error);
}

static bool is_operating(char *state, size_t capacity) {
  return !vta_read_attribute(vta_rooted(MANAGER "/state"), state, capacity) &&
         !strcmp(state, "operating");
}

bool vta_fpga_loaded(vta_loaded *loaded) {
  record saved;
  int64_t changed[2];
  char state[64];
  const int fd = open(vta_rooted(RECORD).text, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  const bool whole = read(fd, &saved, sizeof saved) == sizeof saved;
  close(fd);
  note_changes(changed);
  if (!whole || memcmp(changed, saved.changed, sizeof changed)) return false;
  *loaded = saved.loaded;
  return is_operating(state, sizeof state);
}

static int set_bits(uint32_t address, uint32_t mask, uint32_t value, tf_error *error) {
  enum { PAGE = 4096 };
  volatile uint32_t *page = vta_map_registers(address - address % PAGE, PAGE, error);
  if (!page) return -1;
  page[address % PAGE / 4] = (page[address % PAGE / 4] & ~mask) | value;
  vta_unmap_registers(page, PAGE);
  return 0;
}

/* The processor's side of the DRAM port and of the control port must be 128 bits wide too. */
static int widen_ports(tf_error *error) {
  if (set_bits(0xFD360000, 3, 0, error) || set_bits(0xFD360014, 3, 0, error)) return -1;
  return set_bits(0xFD615000, 3 << 8, 2 << 8, error);
}

static int load_firmware(const vta_board_type *board, const vta_loaded *loaded, tf_error *error) {
  char state[64];
  unlink(vta_rooted(RECORD).text);
  if (vta_write_attribute(vta_rooted(MANAGER "/flags"), "0", error) ||
      vta_write_attribute(vta_rooted(MANAGER "/firmware"), FIRMWARE, error))
    return -1;
  if (!is_operating(state, sizeof state))
    return tf_fail(error, "the FPGA manager is in state '%s' after programming; see dmesg", state);
  if (board->ultrascale && widen_ports(error)) return -1;
  return remember(loaded, error);
}

static int install(const vta_board_type *board, const vta_bitstream *bitstream, bool uploaded,
                   tf_error *error) {
  vta_loaded loaded;
  if (vta_fpga_loaded(&loaded) && loaded.digest == bitstream->digest) return 0;
  if (access(vta_rooted(MANAGER "/firmware").text, F_OK))
    return tf_fail(error, "there is no " MANAGER "/firmware; use a PYNQ or PetaLinux kernel");
  unlink(vta_rooted(RECORD).text);
  mkdir(vta_rooted("/lib/firmware").text, 0755);
  if (vta_write_file(vta_rooted("/lib/firmware/" FIRMWARE), bitstream->payload,
                     bitstream->payload_size, error))
    return -1;
  loaded = (vta_loaded){.digest = bitstream->digest, .uploaded = uploaded};
  return load_firmware(board, &loaded, error);
}

int vta_fpga_program(const vta_board_type *board, const char *path, bool uploaded,
                     tf_error *error) {
  vta_bitstream bitstream;
  if (vta_bitstream_read(&bitstream, path, board, error)) return -1;
  const int status = install(board, &bitstream, uploaded, error);
  free(bitstream.file);
  return status;
}

int vta_fpga_reset(const vta_board_type *board, tf_error *error) {
  vta_loaded loaded;
  if (!vta_fpga_loaded(&loaded)) return tf_fail(error, "another program has used the FPGA");
  return load_firmware(board, &loaded, error);
}

int vta_fpga_provide(const vta_board_type *board, const vta_geometry *geometry, tf_error *error) {
  vta_loaded loaded;
  const bool is_loaded = vta_fpga_loaded(&loaded);
  const bool differs =
      is_loaded && loaded.has_geometry && !vta_same_geometry(&loaded.geometry, geometry);
  if (is_loaded && !differs && (loaded.uploaded || !vta_given_bitstream())) return 0;
  vta_path path;
  if (!vta_bitstream_find(&path, board, geometry, error))
    return vta_fpga_program(board, path.text, false, error);
  if (!differs || vta_given_bitstream()) return -1;
  const tf_error cause = *error;
  return tf_fail(error,
                 "%.700s. To use the design that is loaded, set TUNEFLEET_VTA_CONFIG=%s on the "
                 "client (config= in Python)",
                 cause.text, vta_geometry_name(&loaded.geometry).text);
}

int vta_fpga_record(const vta_geometry *geometry, tf_error *error) {
  vta_loaded loaded;
  if (!geometry || !vta_fpga_loaded(&loaded)) {
    unlink(vta_rooted(RECORD).text);
    return 0;
  }
  loaded.has_geometry = true;
  loaded.geometry = *geometry;
  return remember(&loaded, error);
}

vta_geometry vta_fpga_likely_geometry(void) {
  vta_geometry geometry = vta_default_geometry;
  vta_loaded loaded;
  const bool known = vta_fpga_loaded(&loaded) && loaded.has_geometry;
  if (known) geometry = loaded.geometry;
  if (vta_given_bitstream() && !(known && loaded.uploaded))
    vta_parse_geometry_name(vta_given_bitstream(), &geometry);
  return geometry;
}

int vta_fpga_lock(tf_error *error) {
  const vta_path path = vta_rooted("/run/tunefleet-vta.lock");
  const int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return vta_fail_on(error, "create", path);
  for (const double deadline = tf_now() + LOCK_SECONDS; tf_now() < deadline; tf_sleep(0.01))
    if (!flock(fd, LOCK_EX | LOCK_NB)) return fd;
  close(fd);
  return tf_fail(error, "another process is using the FPGA: it holds %s; stop it", path.text);
}
