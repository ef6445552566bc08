#include "server/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system.h"
#include "server/options.h"
#include "server/signals.h"
#include "timing/clock.h"

/* A fleet that redials four times a second must not ask its name server as often. */
static const double PERIOD = 2;

static void resolve(tf_lookup *lookup) {
  tf_address found[TF_MAX_ADDRESSES];
  int count = tf_resolve(tf_options.tracker_host, tf_options.tracker_port, found, &lookup->error);
  if (count < 0) return;
  memcpy(lookup->addresses, found, (size_t)count * sizeof *found);
  lookup->count = count;
}

static _Noreturn void answer(tf_lookup *lookup, int fd) {
  tf_signals_reset();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  tf_close_others(&fd, 1);
  resolve(lookup);
  _exit(tf_write_all(fd, lookup, sizeof *lookup) != 0);
}

void tf_lookup_start(tf_lookup *lookup) {
  if (lookup->child || (lookup->asked_at && tf_now() < lookup->asked_at + PERIOD)) return;
  lookup->asked_at = tf_now();
  int ends[2] = {-1, -1};
  if (!tf_network_parse(tf_options.tracker_host, &(tf_network){0})) {
    resolve(lookup);
    return;
  }
  pid_t child = pipe2(ends, O_CLOEXEC | O_NONBLOCK) ? -1 : fork();
  if (child == 0) answer(lookup, ends[1]);
  if (child < 0) {
    tf_fail(&lookup->error, "cannot start a process to resolve its name: %s", strerror(errno));
    close(ends[0]);
  } else {
    lookup->child = child;
    lookup->pipe = ends[0];
  }
  close(ends[1]);
}

void tf_lookup_collect(tf_lookup *lookup) {
  if (!lookup->child || !waitpid(lookup->child, NULL, WNOHANG)) return;
  tf_lookup answered;
  int fd = lookup->pipe;
  if (read(fd, &answered, sizeof answered) == sizeof answered) *lookup = answered;
  close(fd);
  lookup->child = 0;
}
