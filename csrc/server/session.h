/* The supervisor: one process that serves one client, and owns all that the client leaves. */
#ifndef TUNEFLEET_SERVER_SESSION_H
#define TUNEFLEET_SERVER_SESSION_H

#include "rpc/codec.h"
#include "server/folder.h"
#include "server/handles.h"
#include "server/runtime.h"
#include "server/worker.h"

/* A page that the supervisor shares with the listener. */
typedef struct {
  atomic_int should_yield; /* somebody is waiting for the board */
  atomic_uint trials;
  char farewell[256]; /* why the listener ends the session */
} tf_lease;

typedef struct {
  int fd;
  int is_ours;    /* a tunefleet client: it speaks FFI, and sends and expects heartbeats */
  int is_local;   /* on a socket pair: never given up for its silence */
  double timeout; /* for the whole session; 0 for none */
  tf_lease *lease;
  const char *description; /* NULL if the devices have not been looked for */
} tf_terms;

typedef struct {
  tf_terms terms;
  double started;
  pid_t parent;
  int has_farewell;
  tf_link link;
  tf_dialect dialect;
  tf_arena arena;
  tf_folder folder;
  tf_handles handles;
  /* Apart, so that a crashing candidate costs no module that the client has loaded. */
  tf_worker caller, measurer;
  tf_worker forwarder; /* holds TVM's runtime library */
  tf_runtime runtime;
  int has_cooled_in_vain;
  tf_buffer request, reply, result;
} tf_session;

/* Returns when the client has left or the session was ended. */
void tf_serve_session(tf_terms terms);

#endif
