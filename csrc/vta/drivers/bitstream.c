#include "vta/drivers/bitstream.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 64 << 20 }; /* the largest of these parts takes 19 MB */

typedef struct {
  uint8_t *at;
  size_t left;
} cursor;

/* A field behind a big-endian length. `at` is NULL if the file ends first. */
static cursor take_field(cursor *from, size_t length_bytes) {
  size_t length = 0;
  if (from->left < length_bytes) return (cursor){0};
  for (size_t n = 0; n < length_bytes; n++) length = length << 8 | from->at[n];
  if (from->left - length_bytes < length) return (cursor){0};
  const cursor field = {from->at + length_bytes, length};
  *from = (cursor){field.at + length, from->left - length_bytes - length};
  return field;
}

/* Finds record 'b', the part, and record 'e', the payload. */
static bool parse(cursor file, char *part, size_t capacity, cursor *payload) {
  if (!take_field(&file, 2).at || file.left < 2) return false;
  file = (cursor){file.at + 2, file.left - 2};
  for (uint8_t tag = 'a'; tag <= 'e'; tag++) {
    if (!file.left || *file.at != tag) return false;
    file = (cursor){file.at + 1, file.left - 1};
    *payload = take_field(&file, tag == 'e' ? 4 : 2);
    if (!payload->at) return false;
    if (tag == 'b') snprintf(part, capacity, "%.*s", (int)payload->left, (char *)payload->at);
  }
  return payload->left && payload->left % 4 == 0;
}

static int read_file(const char *path, cursor *file, tf_error *error) {
  struct stat about;
  if (stat(path, &about)) return tf_fail(error, "cannot read %s: %s", path, strerror(errno));
  if (!S_ISREG(about.st_mode) || about.st_size > MAX_FILE_BYTES)
    return tf_fail(error, "%s is not a bitstream: not a file, or one of over 64 MiB", path);
  FILE *stream = fopen(path, "rbe");
  if (!stream) return tf_fail(error, "cannot read %s: %s", path, strerror(errno));
  file->at = malloc((size_t)about.st_size + 1);
  if (file->at) file->left = fread(file->at, 1, (size_t)about.st_size, stream);
  fclose(stream);
  return file->at ? 0 : tf_fail(error, "out of memory for %s", path);
}

int vta_bitstream_read(vta_bitstream *bitstream, const char *path, const vta_board_type *board,
                       tf_error *error) {
  cursor file = {0}, payload;
  char part[64];
  if (read_file(path, &file, error)) return -1;
  const bool whole = parse(file, part, sizeof part, &payload);
  if (!whole || !strcasestr(part, board->die)) {
    free(file.at);
    if (!whole)
      return tf_fail(error, "%s is not a whole Xilinx .bit file; was its download cut short?",
                     path);
    return tf_fail(error, "%s is for the part %s, and a %s has the xc%s; use one built for it",
                   path, part, board->name, board->die);
  }
  *bitstream = (vta_bitstream){file.at, payload.at, payload.left, 0xCBF29CE484222325u};
  for (size_t at = 0; at < payload.left; at += 4) {
    uint32_t word;
    memcpy(&word, payload.at + at, sizeof word);
    word = __builtin_bswap32(word);
    memcpy(payload.at + at, &word, sizeof word);
    bitstream->digest = (bitstream->digest ^ word) * 0x100000001B3u;
  }
  return 0;
}

const char *vta_given_bitstream(void) {
  const char *path = getenv("TUNEFLEET_VTA_BITSTREAM");
  return path && *path ? path : NULL;
}

int vta_bitstream_check_name(const char *path, const vta_geometry *geometry, tf_error *error) {
  vta_geometry named;
  if (!vta_parse_geometry_name(path, &named) || vta_same_geometry(&named, geometry)) return 0;
  return tf_fail(
      error,
      "the bitstream %s is for the geometry %s, and the configuration is %s; on the client, set "
      "TUNEFLEET_VTA_CONFIG=%s (config= in Python), or use another bitstream",
      path, vta_geometry_name(&named).text, vta_geometry_name(geometry).text,
      vta_geometry_name(&named).text);
}

int vta_bitstream_find(vta_path *path, const vta_board_type *board, const vta_geometry *geometry,
                       tf_error *error) {
  if (vta_given_bitstream()) {
    snprintf(path->text, sizeof path->text, "%s", vta_given_bitstream());
    return vta_bitstream_check_name(path->text, geometry, error);
  }
  const char *cache = getenv("VTA_CACHE_PATH"), *home = getenv("HOME");
  const vta_name name = vta_geometry_name(geometry);
  snprintf(path->text, sizeof path->text, "%.400s%s/%s/0_0_2/%s.bit",
           cache  ? cache
           : home ? home
                  : "",
           cache ? "" : "/.vta_cache", board->name, name.text);
  if (!access(path->text, F_OK)) return 0;
  return tf_fail(
      error,
      "no bitstream: the server was given no --bitstream, and %s does not exist. Look "
      "for bitstreams/%s/0.0.2/%s.bit at https://github.com/uwsampl/vta-distro, or build "
      "one with Vivado from https://github.com/apache/tvm-vta",
      path->text, board->name, name.text);
}
