/* VTA instructions, then micro-ops, through the checker, the cycle model and the simulator. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "vta/check/checker.h"
#include "vta/model.h"
#include "vta/sim/sim.h"

enum { DRAM = 1 << 14, MAX_STEPS = 1 << 12 };

static void *copy(const uint8_t *data, size_t size) { return memcpy(malloc(size), data, size); }

/* Gives what the stream leaves in DRAM, or NULL if the simulator refuses it. */
static uint8_t *simulate(const vta_config *config, const char *backend, vta_stream stream) {
  tf_error error;
  uint8_t *memory = stream.data.bytes = malloc(DRAM);
  for (int at = 0; at < DRAM; at++) memory[at] = (uint8_t)(at * 151 >> 2);
  vta_sim *sim = vta_sim_new(config, backend, &error);
  vta_sim_limit_steps(sim, MAX_STEPS);
  int failed = vta_sim_run(sim, &stream, &(vta_counters){0}, &error);
  vta_sim_free(sim);
  if (!failed) return memory;
  free(memory);
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  size_t count = size ? data[0] : 0, word_bytes = count * sizeof(vta_word);
  if (!count || size <= 1 + word_bytes) return 0;
  size_t uop_bytes = size - 1 - word_bytes;
  vta_word *words = copy(data + 1, word_bytes);
  vta_stream stream = {
      words, count, {copy(data + 1 + word_bytes, uop_bytes), uop_bytes}, {NULL, DRAM}};
  vta_config config;
  tf_error error;
  double seconds = 0;
  assert(!vta_config_init(&config, &(vta_geometry){0, 4, 15, 15, 18, 17}, &error));
  vta_model_seconds(&config, &vta_pynq_timing, VTA_PYNQ_HERTZ, &stream, NULL, &seconds, &error);
  int is_sound = !vta_check(&config, &stream, &error);
  uint8_t *fast = simulate(&config, NULL, stream), *plain = simulate(&config, "portable", stream);
  assert(!fast == !plain);
  assert(!is_sound || !fast || !memcmp(fast, plain, DRAM));
  free(fast);
  free(plain);
  free(stream.uops.bytes);
  free(words);
  return 0;
}
