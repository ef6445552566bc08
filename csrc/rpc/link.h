/* Packets over a stream socket, with heartbeats and deadlines. Clients, supervisors and workers
 * all use it. After any failure the framing is lost, so the link stays broken. */
#ifndef TUNEFLEET_RPC_LINK_H
#define TUNEFLEET_RPC_LINK_H

#include <pthread.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "rpc/value.h"

/* The largest packet but an array's copy, which is streamed. It bounds uploads. */
#define TF_MAX_PACKET ((uint64_t)1 << 30)

/* Eight missed heartbeats: long enough for TCP to resend over a bad radio link. */
#define TF_SILENCE_LIMIT 8.0

typedef struct {
  int fd;
  int broken;
  tf_error error;
  double silence_limit; /* seconds without a byte from the peer; 0 for none */
  double deadline;      /* a time of tf_now; 0 for none */
  double heard_at;
  int quick_ack; /* stock peers write in pieces, and would wait for our delayed ACK */
  /* Asked ten times a second during any wait. It ends the link by failing. */
  int (*interrupted)(void *context, tf_error *error);
  void *context;

  tf_buffer input;
  size_t consumed;
  pid_t owner;
  pthread_mutex_t writing;
  size_t owed; /* the rest of a heartbeat that was sent in part */
  int beating;
  double beat_at, longest_gap;
  pthread_t heart;
  pthread_mutex_t resting;
  pthread_cond_t woken;
} tf_link;

/* Takes over `fd`. */
void tf_link_open(tf_link *link, int fd);

/* Starts a thread that sends an empty packet every second. */
int tf_link_start_heartbeat(tf_link *link);

/* The most seconds between two of our heartbeats, which shows that this process was stopped. */
double tf_link_longest_stop(tf_link *link);

/* Sends one packet, whose body is `head` and then `tail`. */
int tf_link_send(tf_link *link, int32_t code, tf_span head, tf_span tail);

/* Waits for the next packet, whose `size` bytes of body the caller must then read. */
int tf_link_next(tf_link *link, int32_t *code, uint64_t *size);

/* Reads part of a body. With `out` NULL it is thrown away. */
int tf_link_read(tf_link *link, void *out, uint64_t size);

/* Replaces the contents of `body`. Memory is taken only as the bytes arrive. */
int tf_link_read_body(tf_link *link, tf_buffer *body, uint64_t size);

/* For a caller that waits on other things too: the events to poll `fd` for, and what to call
 * after each poll. It reads ahead, and fails if the peer has left or a limit has passed. */
short tf_link_events(const tf_link *link);
int tf_link_attend(tf_link *link, short events);

void tf_link_close(tf_link *link);

static inline tf_span tf_contents(const tf_buffer *buffer) {
  return (tf_span){buffer->data, buffer->size};
}

#endif
