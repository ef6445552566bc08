/* Maps loop nests of any depth onto the hardware's two-level transfers and kernels. */
#ifndef TUNEFLEET_VTA_OPS_NEST_H
#define TUNEFLEET_VTA_OPS_NEST_H

#include "vta/commands.h"

enum { VTA_BOX_RANK = 4, VTA_NEST_RANK = 7 };

/* A part of a DRAM tensor that is dense in SRAM. The last two axes may be padded there. */
typedef struct {
  uint32_t mem_id, sram_base, dram_base; /* in entries */
  struct {
    uint32_t extent, stride;
  } axes[VTA_BOX_RANK]; /* outermost first; the last stride is 1 */
  uint32_t y_pad0, y_pad1, x_pad0, x_pad1;
} vta_box;

/* Loads the box, or stores it if its memory is OUT, in as few bursts as its strides allow. */
int vta_emit_box(vta_commands *commands, const vta_box *box, tf_error *error);

/* What vta_emit_box would emit, at the least. */
typedef struct {
  double transfers, rows, entries, padding;
} vta_traffic;

vta_traffic vta_traffic_of(const vta_box *box);

/* Steps that may be taken in any order. A loop whose dst factor is 0 is a reduction. */
typedef struct {
  uint32_t opcode, reset, alu_op, use_imm;
  int32_t imm;
  vta_uop origin;
  int rank;
  vta_loop loops[VTA_NEST_RANK]; /* outermost first */
} vta_nest;

typedef struct {
  vta_commands *commands;
  vta_uop *uops;      /* scratch, as long as the micro-op SRAM */
  uint32_t spare_acc; /* entries that idle steps may spoil, if the SRAM has two from here on */
  bool spare_is_reset;
} vta_emitter;

/* Emits the nest as one instruction with few micro-ops, in an order that has no pipeline hazard,
 * not even from one turn of the hardware's loops to the next. */
int vta_emit_nest(vta_emitter *emitter, const vta_nest *nest, tf_error *error);

int vta_emit_reset(vta_emitter *emitter, uint32_t first, uint32_t count, tf_error *error);

#endif
