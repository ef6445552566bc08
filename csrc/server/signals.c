#include "server/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const int WATCHED[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
static const int IGNORED[] = {SIGPIPE, SIGXFSZ};
static int wake_fd = -1;
static volatile sig_atomic_t stopping;

static void on_signal(int number) {
  int saved = errno;
  if (number != SIGCHLD) stopping = number;
  eventfd_write(wake_fd, 1);
  errno = saved;
}

int tf_signals_watch(void) {
  wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  for (size_t i = 0; i < sizeof WATCHED / sizeof *WATCHED; i++) {
    struct sigaction before, action = {.sa_handler = on_signal};
    sigaction(WATCHED[i], NULL, &before);
    int under_nohup = WATCHED[i] == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(WATCHED[i], &action, NULL);
  }
  for (size_t i = 0; i < sizeof IGNORED / sizeof *IGNORED; i++) signal(IGNORED[i], SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  return wake_fd;
}

void tf_signals_drain(void) { eventfd_read(wake_fd, &(eventfd_t){0}); }

int tf_signals_fd(void) { return wake_fd; }

int tf_told_to_stop(void) { return stopping; }

void tf_signals_reset(void) {
  for (size_t i = 0; i < sizeof WATCHED / sizeof *WATCHED; i++) signal(WATCHED[i], SIG_DFL);
  for (size_t i = 0; i < sizeof IGNORED / sizeof *IGNORED; i++) signal(IGNORED[i], SIG_DFL);
}
