/* The VTA device: runs one checked stream on a Zynq's FPGA, or on the simulator. */
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "vta/drivers/identity.h"
#include "vta/drivers/machine.h"
#include "vta/model.h"

enum { LAUNCH_VERSION = 1 };

/* An artifact's `launch`. Its `binary` is the instructions and then the micro-ops. */
typedef struct {
  vta_timing timing; /* by which the simulator reports time */
  double hertz;
  uint64_t memory_size;
  vta_geometry geometry;
  uint32_t version, insn_count, argument_count, unused;
  uint32_t addresses[TF_MAX_ARGUMENTS];
} launch;

/* An input that is in the device's memory already. */
typedef struct {
  uint64_t id, version, address;
} resident;

/* The board or the simulator stays open from one kernel to the next. */
static vta_machine machine;
static resident residents[TF_MAX_ARGUMENTS];
static int resident_count;

typedef struct {
  launch launch;
  vta_stream stream;
  vta_region regions[2 * TF_MAX_ARGUMENTS + 1];
  const tf_argument *arguments; /* NULL until it is staged */
  bool has_run;                 /* since its outputs were staged */
  double modelled_seconds;
} vta_job;

static int describe(tf_buffer *json, tf_error *error) {
  vta_config config;
  if (vta_require_machine(error) || vta_expected_config(&config, error)) return -1;
  const vta_board_type *board = vta_simulates() ? NULL : vta_detect_board(error);
  tf_buffer_printf(json, "{\"kind\":\"vta\",\"index\":0,\"model\":\"%s_%s\",\"modelled\":%s}",
                   board ? board->name : "sim", vta_geometry_name(&config.geometry).text,
                   board ? "false" : "true");
  return 0;
}

static int open_machine(const vta_config *config, uint64_t memory_size, tf_error *error) {
  if (!vta_same_geometry(&machine.config.geometry, &config->geometry)) vta_machine_close(&machine);
  if (memory_size > machine.memory.size) resident_count = 0;
  if (!vta_machine_is_open(&machine) && vta_machine_open(&machine, config, error)) return -1;
  return vta_machine_reserve(&machine, memory_size, error);
}

static int read_launch(vta_job *job, const tf_artifact *artifact, vta_config *config,
                       tf_error *error) {
  const launch *given = &job->launch;
  if (artifact->launch.size == sizeof *given)
    memcpy(&job->launch, artifact->launch.data, sizeof *given);
  const uint64_t word_bytes = (uint64_t)given->insn_count * sizeof(vta_word);
  if (given->version != LAUNCH_VERSION || word_bytes > artifact->binary.size ||
      given->memory_size > 1ull << 32 || given->argument_count > TF_MAX_ARGUMENTS)
    return tf_fail(error, "this is not a VTA kernel of the server's version; upgrade the older");
  uint8_t *binary = (uint8_t *)artifact->binary.data;
  job->stream = (vta_stream){
      .words = (const vta_word *)binary,
      .count = given->insn_count,
      .uops = {.bytes = binary + word_bytes, .size = artifact->binary.size - word_bytes}};
  return vta_config_init(config, &given->geometry, error);
}

static tf_status load(const tf_artifact *artifact, void **kernel, tf_error *error) {
  static vta_job job;
  vta_config config;
  memset(&job, 0, sizeof job);
  if (read_launch(&job, artifact, &config, error) ||
      open_machine(&config, job.launch.memory_size, error))
    return TF_SETUP_FAULT;
  *kernel = &job;
  return TF_OK;
}

static bool is_input(const tf_argument *argument) { return argument->role < TF_OUTPUT; }

static int by_address(const void *a, const void *b) {
  const uint64_t first = ((const vta_region *)a)->begin, second = ((const vta_region *)b)->begin;
  return (first > second) - (first < second);
}

/* The stream may store anywhere in its memory but into its inputs, which therefore stay whole. */
static int map_memory(vta_job *job, const tf_argument *arguments, int count, tf_error *error) {
  vta_region taken[TF_MAX_ARGUMENTS];
  if ((uint32_t)count != job->launch.argument_count)
    return tf_fail(error, "the kernel takes %u arguments, not %d", job->launch.argument_count,
                   count);
  for (int n = 0; n < count; n++) {
    const uint64_t address = job->launch.addresses[n];
    taken[n] = (vta_region){address, address + arguments[n].bytes, !is_input(&arguments[n])};
  }
  qsort(taken, (size_t)count, sizeof *taken, by_address);
  vta_region *next = job->regions;
  uint64_t end = 0, gap = 0;
  for (int n = 0; n < count; end = taken[n++].end) {
    if (taken[n].begin < end || taken[n].end > job->launch.memory_size)
      return tf_fail(error, "the argument at 0x%llx overlaps another, or the end of the memory",
                     (unsigned long long)taken[n].begin);
    if (taken[n].writable) continue;
    *next++ = (vta_region){gap, taken[n].begin, true};
    *next++ = taken[n];
    gap = taken[n].end;
  }
  *next++ = (vta_region){gap, job->launch.memory_size, true};
  job->stream.data = (vta_dram){machine.memory.bytes, job->launch.memory_size, job->regions,
                                (size_t)(next - job->regions)};
  return 0;
}

static bool is_resident(const resident *input) {
  for (int n = 0; n < resident_count; n++)
    if (!memcmp(&residents[n], input, sizeof *input)) return true;
  return false;
}

static int sync_argument(const vta_job *job, int n, vta_direction direction, tf_error *error) {
  return vta_machine_sync(&machine, job->launch.addresses[n], job->arguments[n].bytes, direction,
                          error);
}

static int copy_in(const vta_job *job, tf_error *error) {
  resident inputs[TF_MAX_ARGUMENTS];
  int input_count = 0;
  for (int n = 0; n < (int)job->launch.argument_count; n++) {
    const tf_argument *argument = &job->arguments[n];
    if (is_input(argument)) {
      inputs[input_count] = (resident){argument->id, argument->version, job->launch.addresses[n]};
      if (is_resident(&inputs[input_count++])) continue;
    }
    memcpy(machine.memory.bytes + job->launch.addresses[n], argument->data, argument->bytes);
    if (sync_argument(job, n, VTA_TO_DEVICE, error)) return -1;
  }
  memcpy(residents, inputs, (size_t)input_count * sizeof *inputs);
  resident_count = input_count;
  return 0;
}

static int check_and_model(vta_job *job, tf_error *error) {
  const vta_timing *timing = &job->launch.timing;
  for (int term = 0; term < VTA_TERMS; term++)
    if (!(timing->cycles[term] > 0 && timing->bus_bytes > 0 && job->launch.hertz > 0))
      return tf_fail(error, "the timing's constants must be positive");
  if (vta_check(&machine.config, &job->stream, error)) return -1;
  return vta_model_seconds(&machine.config, timing, job->launch.hertz, &job->stream, NULL,
                           &job->modelled_seconds, error);
}

static tf_status stage(void *kernel, const tf_argument *arguments, int count, tf_error *error) {
  vta_job *job = kernel;
  const bool first = !job->arguments;
  if (first && map_memory(job, arguments, count, error)) return TF_INVALID;
  job->arguments = arguments;
  job->has_run = false;
  if (copy_in(job, error)) return TF_DEVICE_FAULT;
  if (!first) return TF_OK;
  if (machine.sim) return check_and_model(job, error) ? TF_INVALID : TF_OK;
  return vta_board_stage(machine.board, &job->stream, NULL, error) ? TF_INVALID : TF_OK;
}

/* A stream that passed the checker cannot hang, so a hang is the board's fault. */
static tf_status run(void *kernel, uint64_t calls, double *seconds, tf_error *error) {
  vta_job *job = kernel;
  *seconds = (double)calls * job->modelled_seconds;
  for (uint64_t n = 0; machine.board && n < calls; n++)
    if (vta_board_run(machine.board, seconds, error)) return TF_DEVICE_FAULT;
  if (machine.board || job->has_run) return TF_OK;
  vta_counters counters = {0};
  job->has_run = true;
  vta_sim_limit_steps(machine.sim, UINT64_MAX / 4); /* the trial's timeout bounds it */
  return vta_sim_run(machine.sim, &job->stream, &counters, error) ? TF_INVALID : TF_OK;
}

static tf_status collect(void *kernel, tf_error *error) {
  const vta_job *job = kernel;
  for (int n = 0; n < (int)job->launch.argument_count; n++) {
    const tf_argument *argument = &job->arguments[n];
    if (is_input(argument)) continue;
    if (sync_argument(job, n, VTA_FROM_DEVICE, error)) return TF_DEVICE_FAULT;
    memcpy(argument->data, machine.memory.bytes + job->launch.addresses[n], argument->bytes);
  }
  return TF_OK;
}

static void unload(void *kernel) { (void)kernel; }

const tf_device tf_vta_device = {"vta", TF_EXT_DEV, describe, load,  stage,
                                 run,   collect,    NULL,     unload};
