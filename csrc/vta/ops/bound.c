/* Closed forms that let a search skip most schedules without lowering them. Each follows one chain
 * of instructions that the stream's tokens keep in order, and the longest chain is the bound. */
#include <math.h>

#include "vta/ops/layout.h"
#include "vta/ops/nest.h"

enum { WINDOW_KINDS = 4, REMEMBERED = 61 };

/* The tiles of one axis whose inputs have the same shape. */
typedef struct {
  int32_t count, step, padding;
  double tiles;
} window_kind;

/* Sums over the tiles of one axis. */
typedef struct {
  int32_t size;    /* of a tile */
  double products; /* of a tap and an output */
  double bands;
  bool plain; /* no window is padded, trimmed or strided */
  int kind_count;
  window_kind kinds[WINDOW_KINDS]; /* the first tile's first; any further kinds are left out */
} axis_totals;

static void count_window(axis_totals *sum, const vta_window *window) {
  const window_kind seen = {window->count, window->step, window->pad_before + window->pad_after, 1};
  for (window_kind *kind = sum->kinds; kind < sum->kinds + sum->kind_count; kind++) {
    if (kind->count != seen.count || kind->padding != seen.padding) continue;
    kind->tiles++;
    return;
  }
  if (sum->kind_count < WINDOW_KINDS) sum->kinds[sum->kind_count++] = seen;
}

/* `known` has REMEMBERED entries for each value of trim. */
static axis_totals total_axis(axis_totals *known, const vta_walk *walk, int32_t size) {
  axis_totals *sum = &known[walk->trim * REMEMBERED + size % REMEMBERED];
  if (sum->size == size) return *sum;
  *sum = (axis_totals){.size = size, .plain = !walk->skips && !walk->transposed};
  vta_window window;
  for (int32_t first = 0; first < walk->axis.out; first += size) {
    const int32_t outs = (int32_t)vta_min(size, walk->axis.out - first);
    vta_window_of(walk, first, outs, &window);
    count_window(sum, &window);
    sum->bands += window.band_count;
    for (int32_t n = 0; n < window.band_count; n++)
      sum->products += window.bands[n].taps * window.bands[n].outs;
    sum->plain = sum->plain && !window.pad_before && !window.pad_after;
  }
  sum->plain = sum->plain && sum->products == (double)walk->axis.out * walk->axis.kernel;
  return *sum;
}

typedef struct {
  const vta_config *config;
  const vta_conv *conv;
  const double *cost;
  vta_layout layout;
  axis_totals y, x;
  double tiles; /* of the output */
} totals;

static double box_cycles(const totals *t, const vta_box *box) {
  const int side = box->mem_id == VTA_WGT ? 1 : box->mem_id == VTA_OUT ? 2 : 0;
  const vta_traffic traffic = vta_traffic_of(box);
  return traffic.transfers * t->cost[VTA_TERM_TRANSFER] +
         traffic.rows * t->cost[VTA_TERM_INP_ROW + side] +
         traffic.entries * t->config->entry_bytes[box->mem_id] * t->cost[VTA_TERM_INP_BYTE + side] +
         traffic.padding * t->cost[VTA_TERM_PAD_ENTRY];
}

static double output_entries(const vta_conv *conv) {
  return (double)conv->batch * conv->out_blocks * conv->y.out * conv->x.out;
}

/* For moving a whole tensor of the output's shape, `blocks` channel blocks at a time. */
static double output_cycles(const totals *t, uint32_t mem_id, uint32_t blocks) {
  const vta_schedule *tile = &t->layout.tile;
  const uint32_t row = t->conv->x.out, plane = t->conv->y.out * row;
  const vta_box box = {.mem_id = mem_id,
                       .axes = {{tile->tile_b, t->conv->out_blocks * plane},
                                {blocks, plane},
                                {tile->tile_h, row},
                                {tile->tile_w, 1}}};
  const double entries = (double)tile->tile_b * blocks * tile->tile_h * tile->tile_w;
  return box_cycles(t, &box) * output_entries(t->conv) / entries;
}

static double input_tile_cycles(const totals *t, const window_kind *y, const window_kind *x) {
  const vta_schedule *tile = &t->layout.tile;
  const uint32_t row = t->conv->x.size, plane = t->conv->y.size * row;
  const vta_box box = {.mem_id = VTA_INP,
                       .axes = {{tile->tile_b, t->conv->in_blocks * plane},
                                {tile->tile_ci, plane},
                                {y->count, y->step * row},
                                {x->count, 1}},
                       .y_pad0 = y->padding,
                       .x_pad0 = x->padding};
  return y->count && x->count ? box_cycles(t, &box) : 0;
}

/* For loading each input tile once. */
static double input_cycles(const totals *t) {
  double cycles = 0;
  for (const window_kind *y = t->y.kinds; y < t->y.kinds + t->y.kind_count; y++)
    for (const window_kind *x = t->x.kinds; x < t->x.kinds + t->x.kind_count; x++)
      cycles += y->tiles * x->tiles * input_tile_cycles(t, y, x);
  const vta_schedule *tile = &t->layout.tile;
  return cycles * t->conv->batch / tile->tile_b * t->conv->in_blocks / tile->tile_ci;
}

static double weight_tile_cycles(const totals *t) {
  const vta_schedule *tile = &t->layout.tile;
  const uint32_t taps = t->conv->y.kernel * t->conv->x.kernel;
  const vta_box box = {
      .mem_id = VTA_WGT,
      .axes = {
          {1, 0}, {1, 0}, {tile->tile_co, t->layout.group_in * taps}, {tile->tile_ci * taps, 1}}};
  return box_cycles(t, &box);
}

static double uop_load_cycles(const totals *t) {
  return t->cost[VTA_TERM_TRANSFER] + t->cost[VTA_TERM_INP_ROW] + t->cost[VTA_TERM_UOP];
}

/* Each slot that is filled needs micro-ops of its own, though the first may share a reset's. */
static double gemm_cycles(const totals *t) {
  const vta_layout *layout = &t->layout;
  const double pairs = (double)t->conv->batch * t->conv->out_blocks * layout->group_in;
  const double kernels =
      (double)layout->tiles.b * layout->tiles.co * layout->tiles.ci * t->y.bands * t->x.bands;
  const double weight_tiles = (double)layout->tiles.co * layout->tiles.ci;
  const double slots = fmax(fmin(layout->inp.slots, kernels / layout->tiles.co_in_group),
                            fmin(layout->wgt.slots, weight_tiles));
  return pairs * t->y.products * t->x.products * t->cost[VTA_TERM_GEMM_STEP] +
         kernels * t->cost[VTA_TERM_KERNEL] + (fmin(slots, kernels) - 1) * uop_load_cycles(t);
}

/* Bias or shift: loaded for each tile, or else once, and then read from a place for each. */
static double channel_cycles(const totals *t) {
  const vta_layout *layout = &t->layout;
  if (layout->channels_resident)
    return (layout->tiles.b * layout->tiles.co - 1) * uop_load_cycles(t);
  const vta_box box = {
      .mem_id = VTA_ACC,
      .axes = {
          {1, 0}, {1, 0}, {layout->tile.tile_b, t->conv->out_blocks}, {layout->tile.tile_co, 1}}};
  return box_cycles(t, &box) * t->conv->batch / layout->tile.tile_b * t->tiles / layout->tiles.b;
}

/* What the modules are busy for, over the whole operator. */
typedef struct {
  double resets, gemms, epilogues;   /* compute */
  double inputs, weights, residuals; /* load; each input and weight counts once */
  double first_input, first_weight, stores;
} work;

static work work_of(const totals *t) {
  const vta_layout *layout = &t->layout;
  const double entries = output_entries(t->conv), kernels = t->tiles * t->cost[VTA_TERM_KERNEL];
  work w = {.resets = entries * t->cost[VTA_TERM_GEMM_STEP] + kernels,
            .gemms = gemm_cycles(t),
            .inputs = input_cycles(t),
            .first_input = input_tile_cycles(t, t->y.kinds, t->x.kinds),
            .first_weight = weight_tile_cycles(t),
            .stores = output_cycles(t, VTA_OUT, layout->tile.tile_co)};
  w.weights = w.first_weight * t->conv->out_blocks / layout->tile.tile_co * layout->group_in /
              layout->tile.tile_ci;
  for (const vta_stage *stage = layout->stages; stage < layout->stages + layout->stage_count;
       stage++) {
    if (stage->kind == VTA_STAGE_RESIDUAL) {
      w.epilogues += entries * t->cost[VTA_TERM_GEMM_STEP] +
                     kernels * t->conv->out_blocks / layout->tiles.co +
                     (layout->residual_weight.slots - 1) * uop_load_cycles(t);
      w.residuals = output_cycles(t, VTA_INP, 1);
      continue;
    }
    w.epilogues += entries * t->cost[VTA_TERM_ALU_STEP] + kernels;
    if (stage->kind != VTA_STAGE_IMMEDIATE) w.epilogues += channel_cycles(t);
  }
  return w;
}

/* The trips of each loop over tiles, of which a thread's step covers several. */
static uint32_t row_trips(const vta_layout *layout) {
  return vta_divide_up(layout->tiles.h, layout->tile.h_threads);
}

static uint32_t channel_trips(const vta_layout *layout) {
  return vta_divide_up(layout->tiles.co, layout->tile.oc_threads);
}

/* The threads take turns. A turn may have to wait for the epilogues or the stores of the last. */
static double in_turns(const totals *t, const work *w, double loads) {
  const vta_layout *layout = &t->layout;
  const double turns =
      (double)layout->tiles.b * layout->tiles.w * row_trips(layout) * channel_trips(layout);
  const double one = turns / t->tiles; /* the part of all work that is one thread's */
  const bool no_spare_acc = turns * layout->acc.slots == t->tiles;
  const double handover = no_spare_acc ? (w->epilogues + w->stores) * one : 0;
  const double computing = w->gemms + w->resets * one +
                           fmax(w->epilogues + w->stores * one, w->epilogues * one + w->stores);
  /* Without reuse, a tile's loads wait for its reset. */
  const double loading = loads + w->resets * one + fmax(w->epilogues, handover);
  return fmax(no_spare_acc ? computing : 0, layout->tile.reuse ? 0 : loading);
}

/* The first trip of the outer loops loads all that they hold still, for little of the work. */
static double after_first_trip(const totals *t, const work *w, double compute) {
  const vta_layout *layout = &t->layout;
  const vta_schedule *tile = &layout->tile;
  if (tile->order == VTA_ORDER_WEIGHTS) {
    const double part = fmin(1, (double)tile->oc_threads / layout->tiles.co);
    return w->inputs / t->conv->groups + w->weights * part + compute * (1 - part);
  }
  const double places = fmin(tile->h_threads, layout->tiles.h) *
                        (tile->order == VTA_ORDER_ROWS ? layout->tiles.w : 1);
  const double part =
      places / ((double)t->conv->batch / tile->tile_b * layout->tiles.h * layout->tiles.w);
  return w->weights + w->first_input * layout->tiles.ci + compute * (1 - part);
}

/* A thread that has no partner in the last trip may find its tiles still in the ring. */
static double input_passes(const vta_layout *layout) {
  const vta_schedule *tile = &layout->tile;
  const double row = (double)layout->tiles.ci * layout->tiles.w;
  const double needed[] = {[VTA_ORDER_ROWS] = row,
                           [VTA_ORDER_WEIGHTS] = row * layout->tiles.h * layout->tiles.b,
                           [VTA_ORDER_INPUTS] = layout->tiles.ci};
  const bool kept = tile->reuse && layout->inp.slots >= needed[tile->order];
  const double alone = kept ? (double)(layout->tiles.h % tile->h_threads) / layout->tiles.h : 0;
  return alone + (1 - alone) * layout->inp_passes;
}

static double weight_passes(const vta_layout *layout) {
  const vta_schedule *tile = &layout->tile;
  const bool kept = tile->reuse && layout->wgt.slots >= layout->tiles.ci;
  const double alone = kept ? (double)(layout->tiles.co % tile->oc_threads) / layout->tiles.co : 0;
  return alone + (1 - alone) * layout->wgt_passes;
}

static double least_cycles(const totals *t) {
  const vta_layout *layout = &t->layout;
  const work w = work_of(t);
  /* A tile that lies wholly in the padding loads no weights. */
  const bool all_load = t->y.bands >= layout->tiles.h && t->x.bands >= layout->tiles.w;
  const double inputs = w.inputs * input_passes(layout);
  const double weights = all_load ? w.weights * weight_passes(layout) : 0;
  const double threads = layout->tile.oc_threads * layout->tile.h_threads;
  const double compute = w.resets + w.gemms + w.epilogues;
  if (!layout->tile.reuse && threads == 1) return inputs + weights + compute + w.stores;

  /* Nothing but the first resets overlaps the first load, and nothing the last store. */
  const double head = all_load ? w.first_input + w.first_weight : 0, tail = w.stores / t->tiles;
  const double first_resets = w.resets * fmin(1, threads / t->tiles);
  const double first_tile = w.epilogues / t->tiles;
  double least = fmax(head - first_resets, 0) + compute + tail;
  least = fmax(least, inputs + weights + fmax(w.residuals, w.epilogues / t->tiles) + tail);
  least = fmax(least, head + first_tile + w.stores);
  if (all_load) least = fmax(least, after_first_trip(t, &w, compute) + tail);
  /* With one slot, a load waits for the GEMM before it. */
  if (layout->inp.slots == 1) least = fmax(least, inputs + w.gemms + tail);
  if (layout->wgt.slots == 1) least = fmax(least, weights + w.gemms + tail);
  return fmax(least, in_turns(t, &w, inputs + weights));
}

static uint64_t mix(uint64_t hash, uint32_t value) {
  hash = (hash + value + 1) * 0x9E3779B97F4A7C15u;
  return hash ^ hash >> 32;
}

/* A hash of all that lowering reads. Knobs that have no effect on this operator are left out. */
static uint64_t identity_of(const totals *t) {
  const vta_layout *layout = &t->layout;
  const vta_schedule *tile = &layout->tile;
  const bool rows = layout->tiles.b * row_trips(layout) > 1, columns = layout->tiles.w > 1;
  const bool as_rows =
      channel_trips(layout) == 1 || !(tile->order == VTA_ORDER_WEIGHTS ? rows : columns);
  const uint32_t facts[] = {tile->tile_b,
                            tile->tile_h,
                            tile->tile_w,
                            tile->tile_ci,
                            tile->tile_co,
                            tile->oc_threads,
                            tile->h_threads,
                            as_rows ? VTA_ORDER_ROWS : tile->order,
                            tile->reuse,
                            layout->y.trim && !t->y.plain,
                            layout->x.trim && !t->x.plain,
                            layout->inp.slot_entries,
                            layout->inp.slots,
                            layout->wgt.slots,
                            layout->channels.slots && layout->channels_resident};
  uint64_t hash = 0;
  for (size_t n = 0; n < sizeof facts / sizeof *facts; n++) hash = mix(hash, facts[n]);
  for (int n = 0; n < layout->stage_count; n++)
    hash = mix(mix(hash, layout->stages[n].alu_op), (uint32_t)layout->stages[n].imm);
  return hash;
}

void vta_survey(const vta_config *config, const vta_timing *timing, const vta_operator *op,
                const vta_schedule *schedules, size_t count, double *cycles, uint64_t *identities) {
  axis_totals rows[2 * REMEMBERED] = {0}, columns[2 * REMEMBERED] = {0};
  totals t = {.config = config, .conv = &op->conv, .cost = timing->cycles};
  const vta_layout *layout = &t.layout;
  tf_error ignored;
  for (size_t n = 0; n < count; n++) {
    cycles[n] = INFINITY;
    identities[n] = 0;
    if (vta_validate(op, &schedules[n], &ignored) ||
        vta_layout_init(&t.layout, config, op, &schedules[n], NULL))
      continue;
    t.y = total_axis(rows, &layout->y, layout->tile.tile_h);
    t.x = total_axis(columns, &layout->x, layout->tile.tile_w);
    t.tiles = (double)layout->tiles.b * layout->tiles.h * layout->tiles.w * layout->tiles.co;
    cycles[n] = t.cost[VTA_TERM_RUN] + least_cycles(&t);
    identities[n] = identity_of(&t);
  }
}
