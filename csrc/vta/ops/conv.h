/* Convolution lowered straight to commands. Every operator is a case of it: dense has one pixel,
 * and element-wise add is a residual on a convolution with identity weights.
 *
 * With B and K the batch and block of the hardware, the tensors in DRAM are
 *   data, residual, out   int8  [batch][blocks][height][width][B][K]
 *   weight                int8  [out_blocks][in_blocks / groups][kernel y][kernel x][K out][K in]
 *   bias, shift           int32 [batch][out_blocks][B][K]
 *   residual_weight       int8  [out_blocks][K out][K in] */
#ifndef TUNEFLEET_VTA_OPS_CONV_H
#define TUNEFLEET_VTA_OPS_CONV_H

#include "vta/commands.h"
#include "vta/model.h"

enum { VTA_MAX_KERNEL = 64, VTA_MAX_ROUNDS = 1 << 21 };

/* `size` and `out` are the input's and the output's; the padding after follows from them. */
typedef struct {
  int32_t size, out, kernel, stride, dilation, pad;
} vta_axis;

typedef struct {
  int32_t batch, in_blocks, out_blocks, groups; /* batch and channels in blocks */
  int32_t transposed;                           /* with weights already flipped, as upstream's */
  vta_axis y, x;
} vta_conv;

enum { VTA_NO_BIAS, VTA_BIAS_BEFORE_SHIFT, VTA_BIAS_AFTER_SHIFT };

/* Applied in this order; the low 8 bits are then stored. */
typedef struct {
  int32_t bias;
  int32_t shift, shift_tensor; /* right by `shift`, and then by the tensor's -16 to 15 if set */
  int32_t residual;            /* add residual times residual_weight */
  int32_t post_shift;
  int32_t relu;
  int32_t clip, clip_min, clip_max;
} vta_epilogue;

/* The loops over tiles, outermost first. */
enum {
  VTA_ORDER_ROWS,    /* batch, rows, output channels, columns: upstream's */
  VTA_ORDER_WEIGHTS, /* output channels, batch, rows, columns: a weight tile is used up at once */
  VTA_ORDER_INPUTS,  /* batch, rows, columns, output channels: an input tile is */
};

/* Upstream's knobs, then ours. With ours at 0 the stream moves and waits as upstream's does. */
typedef struct {
  int32_t tile_b, tile_h, tile_w, tile_ci, tile_co, oc_threads, h_threads;
  int32_t order;
  int32_t reuse; /* keep tiles in spare SRAM, and load ahead across output tiles */
  int32_t trim;  /* neither load nor multiply padding, and skip rows that a stride passes over */
  int32_t lean;  /* fold ReLU into the clip, drop idle stages, keep bias and shift in SRAM */
} vta_schedule;

/* Byte addresses, each a multiple of its tensor's entry. Those of unused tensors are ignored. */
typedef struct {
  uint32_t data, weight, bias, shift, residual, residual_weight, out;
} vta_tensors;

typedef struct {
  vta_conv conv;
  vta_epilogue epilogue;
} vta_operator;

/* Appends the operator, behind a barrier, so that it may read what earlier operators stored.
 * After a failure the commands hold part of it and should be dropped. */
int vta_lower(vta_commands *commands, const vta_operator *op, const vta_schedule *schedule,
              const vta_tensors *tensors, tf_error *error);

/* For each schedule, without lowering it: cycles that it is not expected to beat, or infinity if it
 * cannot run; and a number that it shares only with schedules that give the same stream. */
void vta_survey(const vta_config *config, const vta_timing *timing, const vta_operator *op,
                const vta_schedule *schedules, size_t count, double *cycles, uint64_t *identities);

#endif
