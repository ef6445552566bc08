/* Runs streams through the checker, the cycle model, the disassembler and every back end, and
 * prints a digest of each result. The tests build it with sanitizers, and for other machines.
 * A case on standard input: vta_geometry, three uint32 sizes, instructions, micro-ops, data. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vta/check/checker.h"
#include "vta/model.h"
#include "vta/ops/conv.h"
#include "vta/sim/sim.h"

static void *read_bytes(size_t size) {
  void *bytes = malloc(size + !size);
  if (!bytes || fread(bytes, 1, size, stdin) != size) exit(2);
  return bytes;
}

static uint32_t digest(const uint8_t *bytes, size_t size) {
  uint32_t low = 1, high = 0; /* Adler-32 */
  for (size_t i = 0; i < size; i++) high = (high + (low = (low + bytes[i]) % 65521)) % 65521;
  return high << 16 | low;
}

static void analyse(const vta_config *config, const vta_stream *stream) {
  vta_timing timing = {.bus_bytes = 8};
  double path[VTA_TERMS];
  tf_error error;
  for (int term = 0; term < VTA_TERMS; term++) timing.cycles[term] = 1;
  vta_model(config, &timing, stream->words, stream->count, path, NULL, &error);
  for (size_t n = 0; n < stream->count; n++)
    vta_disassemble(config, &stream->words[n], error.text, n % 2 ? 40 : sizeof error.text);
  printf("%s", vta_check(config, stream, &error) ? "refused" : "admitted");
}

static void simulate(const vta_config *config, vta_stream stream, const char *backend) {
  tf_error error;
  vta_counters counters = {0};
  vta_sim *sim = vta_sim_new(config, backend, &error);
  const size_t size = (size_t)stream.data.size;
  stream.data.bytes = memcpy(malloc(size), stream.data.bytes, size);
  vta_sim_limit_steps(sim, 1 << 18);
  if (vta_sim_run(sim, &stream, &counters, &error))
    printf(" %s=failed", backend);
  else
    printf(" %s=%u", backend, digest(stream.data.bytes, size));
  free(stream.data.bytes);
  vta_sim_free(sim);
}

static void run_case(const vta_config *config, const vta_stream *stream) {
  analyse(config, stream);
  for (int n = 0; vta_sim_backend_name(n); n++) simulate(config, *stream, vta_sim_backend_name(n));
  printf("\n");
}

/* With the argument "lower", the instructions are a vta_operator, a vta_schedule and vta_tensors.
 */
static void lower_case(const vta_config *config, const vta_stream *given) {
  const struct {
    vta_operator op;
    vta_schedule schedule;
    vta_tensors tensors;
  } *job = (const void *)given->words;
  const vta_timing timing = {.bus_bytes = 8};
  vta_commands commands;
  tf_error error;
  vta_commands_init(&commands, config);
  commands.run_bytes = 4096;
  vta_survey(config, &timing, &job->op, &job->schedule, 1, &(double){0}, &(uint64_t){0});
  if (vta_lower(&commands, &job->op, &job->schedule, &job->tensors, &error) ||
      vta_commands_sync(&commands, &error)) {
    printf("invalid\n");
  } else {
    const vta_stream stream = vta_commands_stream(&commands, given->data);
    run_case(config, &stream);
  }
  vta_commands_free(&commands);
}

int main(int argc, char **argv) {
  struct {
    vta_geometry geometry;
    uint32_t words, uops, data;
  } header;
  while (fread(&header, sizeof header, 1, stdin)) {
    vta_config config;
    tf_error error;
    if (vta_config_init(&config, &header.geometry, &error)) return 2;
    vta_stream stream = {.words = read_bytes(header.words), .count = header.words / 16};
    stream.uops = (vta_dram){.bytes = read_bytes(header.uops), .size = header.uops};
    stream.data = (vta_dram){.bytes = read_bytes(header.data), .size = header.data};
    (argc > 1 && !strcmp(argv[1], "lower") ? lower_case : run_case)(&config, &stream);
    free((void *)stream.words);
    free(stream.uops.bytes);
    free(stream.data.bytes);
  }
  return 0;
}
