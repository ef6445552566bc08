#include "vta/drivers/identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vta/drivers/system.h"

const vta_geometry vta_default_geometry = {0, 4, 15, 15, 18, 17};

static const vta_board_type PYNQ = {"pynq", "7z020", 0x43C00000, 1ull << 30, false};
static const vta_board_type ULTRA96 = {"ultra96", "zu3eg", 0xA0000000, 1ull << 31, true};
static const vta_board_type ZCU104 = {"zcu104", "zu7ev", 0xA0000000, 1ull << 31, true};

static const vta_board_type *board_named(const char *name, tf_error *error) {
  static const vta_board_type *const boards[] = {&PYNQ, &ULTRA96, &ZCU104};
  for (size_t n = 0; n < sizeof boards / sizeof *boards; n++)
    if (!strcmp(name, boards[n]->name)) return boards[n];
  tf_fail(error, "TUNEFLEET_VTA_BOARD is '%.40s'; it must be pynq, ultra96 or zcu104", name);
  return NULL;
}

const vta_board_type *vta_detect_board(tf_error *error) {
  /* PYNQ's images name their board in the last, whatever the other two say. */
  static const char *const properties[] = {"compatible", "model", "chosen/pynq_board"};
  enum { COUNT = sizeof properties / sizeof *properties, PROPERTY_BYTES = 200 };
  char tree[COUNT * PROPERTY_BYTES + 1] = "";
  for (int n = 0; n < COUNT; n++) {
    char text[PROPERTY_BYTES];
    vta_read_attribute(vta_rooted("/proc/device-tree/%s", properties[n]), text, sizeof text);
    if (*text) strcat(strcat(tree, *tree ? " " : ""), text);
  }
  if (!strstr(tree, "xlnx,zynq")) {
    tf_fail(error, "its device tree does not name a Zynq");
    return NULL;
  }
  const char *named = getenv("TUNEFLEET_VTA_BOARD");
  if (named && *named) return board_named(named, error);
  if (strstr(tree, "xlnx,zynq-7000")) return &PYNQ;
  if (strcasestr(tree, "zcu104")) return &ZCU104;
  if (strcasestr(tree, "ultra96") || strcasestr(tree, "zcu100")) return &ULTRA96;
  tf_fail(error,
          "its device tree says '%s', which is no board that VTA is built for; if it is an Ultra96 "
          "or a ZCU104, set TUNEFLEET_VTA_BOARD to ultra96 or zcu104",
          tree);
  return NULL;
}

vta_name vta_geometry_name(const vta_geometry *geometry) {
  vta_name name;
  snprintf(name.text, sizeof name.text, "%dx%d_i8w8a32_%d_%d_%d_%d", 1 << geometry->log_batch,
           1 << geometry->log_block, geometry->log_uop_bytes, geometry->log_inp_bytes,
           geometry->log_wgt_bytes, geometry->log_acc_bytes);
  return name;
}

bool vta_parse_geometry_name(const char *path, vta_geometry *geometry) {
  const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
  int batch, block;
  vta_geometry found;
  if (sscanf(name, "%3dx%3d_i8w8a32_%2d_%2d_%2d_%2d", &batch, &block, &found.log_uop_bytes,
             &found.log_inp_bytes, &found.log_wgt_bytes, &found.log_acc_bytes) != 6 ||
      batch < 1 || block < 1 || batch & (batch - 1) || block & (block - 1))
    return false;
  found.log_batch = __builtin_ctz((unsigned)batch);
  found.log_block = __builtin_ctz((unsigned)block);
  *geometry = found;
  return true;
}

/* The text after "key": in a flat JSON object, or NULL. */
static const char *value_of(const char *json, const char *key) {
  char quoted[40];
  snprintf(quoted, sizeof quoted, "\"%s\"", key);
  const char *found = strstr(json, quoted);
  return found ? found + strlen(quoted) + strspn(found + strlen(quoted), ": \t\r\n") : NULL;
}

int vta_parse_config_json(const char *json, vta_config *config, tf_error *error) {
  vta_geometry geometry = vta_default_geometry;
  int32_t inp = 3, wgt = 3, acc = 5;
  const struct {
    const char *key;
    int32_t *value;
  } keys[] = {{"LOG_BATCH", &geometry.log_batch},
              {"LOG_BLOCK", &geometry.log_block},
              {"LOG_UOP_BUFF_SIZE", &geometry.log_uop_bytes},
              {"LOG_INP_BUFF_SIZE", &geometry.log_inp_bytes},
              {"LOG_WGT_BUFF_SIZE", &geometry.log_wgt_bytes},
              {"LOG_ACC_BUFF_SIZE", &geometry.log_acc_bytes},
              {"LOG_INP_WIDTH", &inp},
              {"LOG_WGT_WIDTH", &wgt},
              {"LOG_ACC_WIDTH", &acc}};
  for (size_t n = 0; n < sizeof keys / sizeof *keys; n++) {
    const char *text = value_of(json, keys[n].key);
    char after;
    if (text && (sscanf(text, "%4d %c", keys[n].value, &after) != 2 || !strchr(",}", after)))
      return tf_fail(error, "the VTA configuration has no whole number for %s", keys[n].key);
  }
  if (!strstr(json, "\"LOG_"))
    return tf_fail(error, "a VTA configuration is JSON in UTF-8, with keys such as LOG_BLOCK");
  const char *version = value_of(json, "HW_VER");
  if (inp != 3 || wgt != 3 || acc != 5 || (version && strncmp(version, "\"0.0.2\"", 7)))
    return tf_fail(error, "only VTA 0.0.2 with 8-bit values and 32-bit accumulators is supported");
  return vta_config_init(config, &geometry, error);
}

bool vta_same_geometry(const vta_geometry *a, const vta_geometry *b) {
  return !memcmp(a, b, sizeof *a);
}
