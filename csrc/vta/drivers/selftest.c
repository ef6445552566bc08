/* Each stream adds one instruction to what the earlier ones have proved. They work at the top of
 * each SRAM and with every loop factor, so that any other field layout gives other results.
 * The output is at address 0: a design with larger entries still stores inside our memory. */
#include "vta/drivers/selftest.h"

#include <stdlib.h>
#include <string.h>

#include "vta/commands.h"
#include "vta/drivers/identity.h"
#include "vta/sim/sim.h"

enum { TILE = 16 }; /* entries of each SRAM */

typedef enum { STORING, MULTIPLYING, PADDING, SHIFTING, TRIALS } trial;

typedef struct {
  vta_commands commands;
  size_t input; /* the address of the noise that all loads read */
  size_t suspect;
  tf_error *error;
} script;

static uint32_t top(const script *s, uint32_t memory) {
  return s->commands.config.depth[memory] - TILE;
}

static int transfer(script *s, vta_insn insn) {
  insn.opcode = insn.mem_id == VTA_OUT ? VTA_STORE : VTA_LOAD;
  insn.sram_base = top(s, insn.mem_id);
  if (insn.opcode == VTA_LOAD)
    insn.dram_base = s->input / s->commands.config.entry_bytes[insn.mem_id];
  if (vta_commands_barrier(&s->commands, s->error)) return -1;
  return vta_commands_transfer(&s->commands, &insn, s->error);
}

static int whole(script *s, uint32_t mem_id) {
  return transfer(s, (vta_insn){.mem_id = mem_id, .y_size = 1, .x_size = TILE, .x_stride = TILE});
}

static int steps(script *s, vta_kernel kernel) {
  const bool gemm = kernel.opcode == VTA_GEMM;
  const vta_uop uop = {top(s, VTA_ACC), gemm ? top(s, VTA_INP) : 0, gemm ? top(s, VTA_WGT) : 0};
  kernel.uops = &uop;
  kernel.uop_count = 1;
  kernel.outer = (vta_loop){2, TILE / 2, gemm, gemm};
  kernel.inner = (vta_loop){TILE / 2, 1, 2 * gemm, 2 * gemm};
  if (vta_commands_barrier(&s->commands, s->error)) return -1;
  return vta_commands_kernel(&s->commands, &kernel, s->error);
}

static int alu(script *s, uint32_t op, int32_t imm) {
  return steps(s, (vta_kernel){.opcode = VTA_ALU, .alu_op = op, .use_imm = 1, .imm = imm});
}

static int write_script(script *s, trial which) {
  const vta_insn padded = {.mem_id = VTA_INP,
                           .y_size = 2,
                           .x_size = 2,
                           .x_stride = 3,
                           .y_pad0 = 1,
                           .y_pad1 = 1,
                           .x_pad0 = 1,
                           .x_pad1 = 1};
  if (whole(s, VTA_ACC)) return -1;
  if (which == MULTIPLYING || which == PADDING) {
    if (whole(s, VTA_WGT) || whole(s, VTA_INP)) return -1; /* which leaves the padding dirty */
    if (which == PADDING && transfer(s, padded)) return -1;
    s->suspect = s->commands.count - 1;
    if (steps(s, (vta_kernel){.opcode = VTA_GEMM})) return -1;
  } else if (alu(s, which == STORING ? VTA_ADD : VTA_SHR, 5)) {
    return -1;
  }
  if (which != PADDING) s->suspect = s->commands.count - 1;
  return whole(s, VTA_OUT) ? -1 : vta_commands_sync(&s->commands, s->error);
}

typedef struct {
  vta_board *board;
  vta_sim *sim;
  uint8_t *expected;
  size_t size;
} bench;

static int compare(const bench *b, const script *s, tf_error *error) {
  uint8_t *memory = vta_board_memory(b->board).bytes;
  uint32_t noise = 1;
  for (size_t i = 0; i < b->size; i++) {
    noise = noise * 1664525 + 1013904223;
    memory[i] = b->expected[i] = (uint8_t)(noise >> 24);
  }
  vta_stream stream = vta_commands_stream(&s->commands, (vta_dram){b->expected, b->size, NULL, 0});
  vta_counters counters = {0};
  double seconds = 0;
  if (vta_sim_run(b->sim, &stream, &counters, error)) return -1;
  stream.data.bytes = memory;
  if (vta_board_sync(b->board, 0, b->size, VTA_TO_DEVICE, error) ||
      vta_board_stage(b->board, &stream, NULL, error) || vta_board_run(b->board, &seconds, error) ||
      vta_board_sync(b->board, 0, b->size, VTA_FROM_DEVICE, error))
    return -1;
  return memcmp(memory, b->expected, b->size) ? tf_fail(error, "the result is wrong") : 0;
}

static int run_trial(const bench *b, const vta_config *config, size_t input, trial which,
                     tf_error *error) {
  script s = {.input = input, .error = error};
  vta_commands_init(&s.commands, config);
  int status = write_script(&s, which);
  if (!status && (status = compare(b, &s, error))) {
    char text[300];
    const tf_error cause = *error;
    vta_disassemble(config, &s.commands.words[s.suspect], text, sizeof text);
    tf_fail(error, "the board failed its self-test at instruction %zu (%s): %s. %s %s%s", s.suspect,
            text, cause.text,
            which <= MULTIPLYING ? "Use a bitstream of HW_VER 0.0.2 that was built for"
                                 : "The bitstream is faulty, though it does seem to be",
            vta_geometry_name(&config->geometry).text,
            which <= MULTIPLYING ? ", or name this one's vta_config.json in TUNEFLEET_VTA_CONFIG "
                                   "on the client (config= in Python)"
                                 : "");
  }
  vta_commands_free(&s.commands);
  return status;
}

int vta_self_test(vta_board *board, const vta_config *config, tf_error *error) {
  const size_t weights = TILE * config->entry_bytes[VTA_WGT];
  const size_t sums = TILE * config->entry_bytes[VTA_ACC];
  const size_t half = weights > sums ? weights : sums;
  for (int memory = VTA_WGT; memory <= VTA_ACC; memory++)
    if (config->depth[memory] < TILE)
      return tf_fail(error, "the self-test needs SRAMs of %d entries or more", TILE);
  bench b = {board, vta_sim_new(config, "portable", error), malloc(2 * half), 2 * half};
  int status = !b.sim ? -1 : !b.expected ? tf_fail(error, "out of memory") : 0;
  for (trial which = 0; which < TRIALS && !status; which++)
    status = run_trial(&b, config, half, which, error);
  vta_sim_free(b.sim);
  free(b.expected);
  return status;
}
