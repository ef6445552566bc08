/* The tracker's addresses. Its name is resolved in a child process, since a resolver may take many
 * seconds, and a thread could hold a lock of libc while the listener forks. */
#ifndef TUNEFLEET_SERVER_LOOKUP_H
#define TUNEFLEET_SERVER_LOOKUP_H

#include <sys/types.h>

#include "server/net.h"

/* Starts as {0}. */
typedef struct {
  tf_address addresses[TF_MAX_ADDRESSES]; /* the last that were found; a failure keeps them */
  int count;
  tf_error error; /* why there are none; empty until the first answer */

  pid_t child;
  int pipe;
  double asked_at;
} tf_lookup;

/* Asks the resolver, unless it was asked lately or the tracker was given by its address. */
void tf_lookup_start(tf_lookup *lookup);

/* Takes the answer if it has come, which SIGCHLD announces. */
void tf_lookup_collect(tf_lookup *lookup);

#endif
