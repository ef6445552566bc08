/* The server's connection to its tracker, ours or stock. It never blocks, and redials for ever. */
#ifndef TUNEFLEET_SERVER_UPLINK_H
#define TUNEFLEET_SERVER_UPLINK_H

#include <poll.h>

#include "server/board.h"
#include "server/lookup.h"

typedef enum {
  TF_UPLINK_DOWN,
  TF_UPLINK_DIALING,
  TF_UPLINK_MAGIC,
  TF_UPLINK_HELLO,
  TF_UPLINK_PROVING,
  TF_UPLINK_OURS,
  TF_UPLINK_STOCK,
} tf_uplink_state;

/* Starts as {0}, but for the first two fields. */
typedef struct {
  tf_board *board;
  /* Asked to dial the tracker for a client that cannot reach us. */
  void (*relay)(const tf_address *tracker, const char *id);

  tf_uplink_state state;
  int fd;
  tf_lookup lookup;
  tf_address addresses[TF_MAX_ADDRESSES]; /* of this round of dialling */
  int address_count, current;
  double deadline, next_report;
  char our_nonce[TF_HEX_SIZE], their_nonce[TF_HEX_SIZE];
  char instance[TF_HEX_SIZE]; /* tells this process from a duplicate of it */
  int missed_polls;
  tf_buffer input;
  tf_error last_said;
  tf_error dismissal; /* why the tracker told us to exit; empty until then */
} tf_uplink;

struct pollfd tf_uplink_poll(const tf_uplink *uplink);

/* Call after every poll, and at least four times a second. */
void tf_uplink_step(tf_uplink *uplink, short events);

/* Tells our tracker that the board was stopped on purpose, and needs no reset. */
void tf_uplink_leave(tf_uplink *uplink);

#endif
