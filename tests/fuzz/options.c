/* The server's command line, with a zero after each word, and a kernel's signature. */
#include "server/options.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/module_host.h"

enum { MAX_WORDS = 80 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = memcpy(calloc(size + 1, 1), data, size), *words[MAX_WORDS + 1] = {"server"};
  int count = 1, wants_help = 0;
  for (char *at = text; at < text + size && count < MAX_WORDS; at += strlen(at) + 1) {
    words[count++] = at;
    wants_help |= !strncmp(at, "-h", 2) || !strncmp(at, "--h", 3);
  }
  tf_error error;
  static tf_call call;
  call = (tf_call){.function = {.signature = text}, .count = 2};
  tf_plain_prepare(&call, (tf_value[]){tf_int(-3), tf_real(1e10)}, &error);

  tf_server_options defaults = tf_options;
  optind = 0;
  if (!wants_help) tf_options_parse(count, words, &error);
  tf_options = defaults;
  free(text);
  return 0;
}
