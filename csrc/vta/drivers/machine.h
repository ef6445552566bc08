/* What runs streams: the board's FPGA, or the simulator. */
#ifndef TUNEFLEET_VTA_DRIVERS_MACHINE_H
#define TUNEFLEET_VTA_DRIVERS_MACHINE_H

#include "vta/drivers/board.h"
#include "vta/sim/sim.h"

/* All zeros while it is closed. An open one has either `board` or `sim`. */
typedef struct {
  vta_config config;
  vta_board *board;
  vta_sim *sim;
  vta_dram memory;
} vta_machine;

/* $TUNEFLEET_VTA_SIMULATOR is 1 or 0. Unset, it means the simulator unless this is a board. */
bool vta_simulates(void);

/* Fails, saying why, if there is neither a board nor a wish for the simulator. */
int vta_require_machine(tf_error *error);

/* The geometry that $TUNEFLEET_VTA_CONFIG gives (a name, a file or JSON), or else the likeliest. */
int vta_expected_config(vta_config *config, tf_error *error);

bool vta_machine_is_open(const vta_machine *machine);
int vta_machine_open(vta_machine *machine, const vta_config *config, tf_error *error);
void vta_machine_close(vta_machine *machine);

/* Makes sure of `size` bytes of memory. If the simulator's must grow, its contents are lost. */
int vta_machine_reserve(vta_machine *machine, uint64_t size, tf_error *error);

int vta_machine_sync(vta_machine *machine, size_t offset, size_t size, vta_direction direction,
                     tf_error *error);

#endif
