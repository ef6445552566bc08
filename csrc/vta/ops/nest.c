#include "vta/ops/nest.h"

static const vta_loop ONCE = {.extent = 1};

/* The axes of a box, innermost first, with those that continue one another joined. */
typedef struct {
  uint32_t extent[VTA_BOX_RANK], stride[VTA_BOX_RANK];
} shape;

static shape simplify(const vta_box *box) {
  const bool padded = box->y_pad0 | box->y_pad1 | box->x_pad0 | box->x_pad1;
  shape joined = {{box->axes[VTA_BOX_RANK - 1].extent, 1, 1, 1}, {1}};
  for (int from = VTA_BOX_RANK - 2, to = 0; from >= 0; from--) {
    const uint32_t extent = box->axes[from].extent, stride = box->axes[from].stride;
    const bool continues = stride == joined.extent[to] * joined.stride[to] &&
                           (uint64_t)extent * joined.extent[to] <= VTA_MAX_SIZE;
    if (!padded && (extent == 1 || continues)) {
      joined.extent[to] *= extent;
    } else {
      joined.extent[++to] = extent;
      joined.stride[to] = stride;
    }
  }
  return joined;
}

vta_traffic vta_traffic_of(const vta_box *box) {
  const shape joined = simplify(box);
  const double transfers = (double)joined.extent[2] * joined.extent[3];
  const double rows = transfers * joined.extent[1], entries = rows * joined.extent[0];
  const double padded = transfers * (joined.extent[1] + box->y_pad0 + box->y_pad1) *
                        (joined.extent[0] + box->x_pad0 + box->x_pad1);
  return (vta_traffic){transfers, rows, entries, padded - entries};
}

/* For rows that lie too far apart for x_stride. */
static int emit_row_by_row(vta_commands *commands, const vta_insn *all, tf_error *error) {
  vta_insn row = *all;
  row.y_size = 1;
  row.x_stride = row.x_size;
  for (uint32_t y = 0; y < all->y_size; y++) {
    row.y_pad0 = y == 0 ? all->y_pad0 : 0;
    row.y_pad1 = y == all->y_size - 1 ? all->y_pad1 : 0;
    if (vta_commands_transfer(commands, &row, error)) return -1;
    row.sram_base += (uint32_t)vta_tile_entries(&row);
    row.dram_base += all->x_stride;
  }
  return 0;
}

int vta_emit_box(vta_commands *commands, const vta_box *box, tf_error *error) {
  const shape joined = simplify(box);
  vta_insn insn = {.opcode = box->mem_id == VTA_OUT ? VTA_STORE : VTA_LOAD,
                   .mem_id = box->mem_id,
                   .sram_base = box->sram_base,
                   .x_size = joined.extent[0],
                   .y_size = joined.extent[1],
                   .x_stride = joined.extent[1] > 1 ? joined.stride[1] : joined.extent[0],
                   .y_pad0 = box->y_pad0,
                   .y_pad1 = box->y_pad1,
                   .x_pad0 = box->x_pad0,
                   .x_pad1 = box->x_pad1};
  for (uint32_t outer = 0; outer < joined.extent[3]; outer++)
    for (uint32_t inner = 0; inner < joined.extent[2]; inner++) {
      insn.dram_base = box->dram_base + outer * joined.stride[3] + inner * joined.stride[2];
      if (insn.x_stride > VTA_MAX_SIZE ? emit_row_by_row(commands, &insn, error)
                                       : vta_commands_transfer(commands, &insn, error))
        return -1;
      insn.sram_base += (uint32_t)vta_tile_entries(&insn);
    }
  return 0;
}

typedef struct {
  int rank;
  vta_loop loops[VTA_NEST_RANK + 1]; /* loops[rank] is ONCE, which stands for "no loop" */
  uint32_t sums, terms;              /* the products of the spreading and the reducing extents */
  int outer, inner;                  /* those chosen for the hardware */
  uint32_t uop_count;
} mapping;

static bool continues(vta_loop outer, vta_loop inner) {
  return outer.dst == inner.dst * inner.extent && outer.src == inner.src * inner.extent &&
         outer.wgt == inner.wgt * inner.extent && outer.extent * inner.extent <= VTA_MAX_ITERATIONS;
}

static void gather_loops(mapping *map, const vta_nest *nest) {
  map->rank = 0;
  map->sums = map->terms = 1;
  for (int n = 0; n < nest->rank; n++) {
    vta_loop loop = nest->loops[n];
    if (loop.extent == 1) continue;
    *(loop.dst ? &map->sums : &map->terms) *= loop.extent;
    if (map->rank && continues(map->loops[map->rank - 1], loop))
      loop.extent *= map->loops[--map->rank].extent;
    map->loops[map->rank++] = loop;
  }
  map->loops[map->rank] = ONCE;
}

/* Too few sums to keep the pipeline apart: idle steps must fill the gaps. */
static bool needs_filler(const mapping *map) {
  return map->sums < VTA_HAZARD_DISTANCE && map->terms > 1;
}

/* The micro-ops needed with these two as the hardware's loops, or 0 if that has a hazard.
 * Micro-ops run through all their sums before they return to one. */
static uint32_t uops_with(const mapping *map, vta_loop outer, vta_loop inner) {
  uint32_t sums = map->sums, terms = map->terms;
  *(outer.dst ? &sums : &terms) /= outer.extent;
  *(inner.dst ? &sums : &terms) /= inner.extent;
  if (needs_filler(map)) return sums == map->sums ? terms * VTA_HAZARD_DISTANCE : 0;
  if (map->terms == 1 || sums >= VTA_HAZARD_DISTANCE) return sums * terms;
  return terms == 1 && inner.dst && sums * inner.extent >= VTA_HAZARD_DISTANCE ? sums : 0;
}

static void choose_loops(mapping *map) {
  map->outer = map->inner = map->rank;
  map->uop_count = uops_with(map, ONCE, ONCE);
  for (int inner = map->rank - 1; inner >= 0; inner--)
    for (int outer = map->rank; outer >= 0; outer--) {
      const uint32_t count =
          outer == inner ? 0 : uops_with(map, map->loops[outer], map->loops[inner]);
      if (!count || count >= map->uop_count) continue;
      map->uop_count = count;
      map->outer = outer;
      map->inner = inner;
    }
}

/* Repeats the first `count` micro-ops along each unrolled loop of one kind. */
static uint32_t unroll(const mapping *map, bool reducing, vta_uop *uops, uint32_t count) {
  for (int n = map->rank - 1; n >= 0; n--) {
    const vta_loop loop = map->loops[n];
    if (n == map->outer || n == map->inner || reducing != !loop.dst) continue;
    for (uint32_t u = 0; u < count * (loop.extent - 1); u++)
      uops[count + u] =
          (vta_uop){uops[u].dst + loop.dst, uops[u].src + loop.src, uops[u].wgt + loop.wgt};
    count *= loop.extent;
  }
  return count;
}

static int prepare_filler(vta_emitter *emitter, tf_error *error) {
  if (emitter->spare_is_reset) return 0;
  if (emitter->spare_acc + VTA_HAZARD_DISTANCE - 1 > emitter->commands->config.depth[VTA_ACC])
    return tf_fail(error, "the ACC SRAM has no two entries left to space a short sum's steps");
  emitter->spare_is_reset = true;
  return vta_emit_reset(emitter, emitter->spare_acc, VTA_HAZARD_DISTANCE - 1, error);
}

int vta_emit_nest(vta_emitter *emitter, const vta_nest *nest, tf_error *error) {
  mapping map;
  gather_loops(&map, nest);
  choose_loops(&map);
  const uint32_t depth = emitter->commands->config.depth[VTA_UOP];
  if (map.uop_count > depth)
    return tf_fail(error, "a tile needs %u micro-ops and the SRAM holds %u; lower a tile size",
                   map.uop_count, depth);
  if (needs_filler(&map) && prepare_filler(emitter, error)) return -1;

  vta_uop *uops = emitter->uops;
  uops[0] = nest->origin;
  uint32_t count = unroll(&map, false, uops, 1);
  for (uint32_t spare = emitter->spare_acc; needs_filler(&map) && count < VTA_HAZARD_DISTANCE;)
    uops[count++] = (vta_uop){spare++, nest->origin.src, nest->origin.wgt};
  const vta_kernel kernel = {.opcode = nest->opcode,
                             .reset = nest->reset,
                             .alu_op = nest->alu_op,
                             .use_imm = nest->use_imm,
                             .imm = nest->imm,
                             .outer = map.loops[map.outer],
                             .inner = map.loops[map.inner],
                             .uops = uops,
                             .uop_count = unroll(&map, true, uops, count)};
  return vta_commands_kernel(emitter->commands, &kernel, error);
}

int vta_emit_reset(vta_emitter *emitter, uint32_t first, uint32_t count, tf_error *error) {
  const vta_nest nest = {.opcode = VTA_GEMM,
                         .reset = 1,
                         .origin = {.dst = first},
                         .rank = 1,
                         .loops = {{.extent = count, .dst = 1}}};
  return vta_emit_nest(emitter, &nest, error);
}
