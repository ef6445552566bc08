#include "server/board.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system.h"
#include "server/describe.h"
#include "server/signals.h"
#include "timing/clock.h"

enum { DEFAULT_PORT = 9090 };

static const double ENDING_LIMIT = 3;

static int listen_at_start(tf_board *board, tf_error *error) {
  tf_address hosts[TF_MAX_ADDRESSES], route;
  if (!tf_options.host && tf_options.tracker_port) {
    int count = tf_resolve(tf_options.tracker_host, tf_options.tracker_port, hosts, error);
    if (count > 0 && !tf_route_to(&hosts[0], &route)) return tf_board_listen(board, route, error);
  }
  int count = tf_resolve(tf_options.host ? tf_options.host : "127.0.0.1", 0, hosts, error);
  for (int i = 0; i < count; i++) {
    if (!tf_board_listen(board, hosts[i], error)) return 0;
    if (errno == EADDRINUSE) break;
  }
  return -1;
}

int tf_board_open(tf_board *board, tf_error *error) {
  board->listener = -1;
  board->lease =
      mmap(NULL, sizeof(tf_lease), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (board->lease == MAP_FAILED) return tf_fail(error, "out of memory");
  /* A tracker makes its fleet's token, and a server on its own makes its own. */
  if (tf_token_load(&board->token, tf_options.token_file, !tf_options.tracker_port, error))
    return -1;
  tf_describe((tf_span){0}, &board->description);
  const char *unloadable = strstr((char *)board->description.data, "--load-library: ");
  if (unloadable) return tf_fail(error, "%.*s", (int)strcspn(unloadable, "\""), unloadable);
  tf_folder_sweep();
  tf_board_renew(board);
  return listen_at_start(board, error);
}

int tf_board_listen(tf_board *board, tf_address host, tf_error *error) {
  int any_port = tf_options.tracker_port && tf_options.port_end < 0;
  int port = tf_options.port >= 0 ? tf_options.port : any_port ? 0 : DEFAULT_PORT, fd;
  do {
    tf_address_set_port(&host, port++);
    fd = tf_listen(&host);
  } while (fd < 0 && errno == EADDRINUSE && port < tf_options.port_end);
  char text[TF_ADDRESS_TEXT];
  int cause = errno;
  tf_address_text(&host, text);
  if (fd < 0) {
    tf_fail(error, "cannot listen on %s: %s. %s", text, strerror(cause),
            cause == EADDRINUSE
                ? "Stop what holds it, or give another --port, or --port-end to search"
                : "Give --host an address of this machine");
    errno = cause;
    return -1;
  }
  if (board->listener >= 0) close(board->listener);
  board->listener = fd;
  board->address = host;
  if (!tf_options.silent) printf("tunefleet-server: listening on %s\n", text);
  fflush(stdout);
  return 0;
}

void tf_board_renew(tf_board *board) {
  char secret[TF_HEX_SIZE];
  board->ticket[0] = 0;
  board->has_changed = 1;
  if (board->supervisor) return;
  tf_nonce(secret);
  snprintf(board->ticket, sizeof board->ticket, "%s:%s", tf_options.key, secret);
}

int tf_board_lend(tf_board *board, tf_terms terms, const char *holder, const char *peer) {
  board->lease->should_yield = board->lease->farewell[0] = 0;
  pid_t parent = getpid(), pid = fork();
  if (pid < 0) return -1;
  if (pid == 0) {
    tf_close_others(&terms.fd, 1);
    tf_signals_watch();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) _exit(0);
    memset(board->token.secret, 0, sizeof board->token.secret);
    terms.lease = board->lease;
    terms.description = (const char *)board->description.data;
    tf_serve_session(terms);
    _exit(0);
  }
  board->supervisor = pid;
  board->held_since = tf_now();
  board->kill_at = board->is_ending = 0;
  snprintf(board->holder, sizeof board->holder, "%s", holder);
  snprintf(board->peer, sizeof board->peer, "%s", peer);
  tf_board_renew(board);
  return 0;
}

void tf_board_revoke(tf_board *board, const char *why) {
  if (!board->supervisor) {
    tf_board_renew(board);
  } else if (!board->is_ending) {
    snprintf(board->lease->farewell, sizeof board->lease->farewell, "%s", why);
    kill(board->supervisor, SIGTERM);
    board->is_ending = 1;
    board->kill_at = tf_now() + ENDING_LIMIT;
  }
}

void tf_board_check(tf_board *board) {
  int status;
  if (!board->supervisor) return;
  while (waitpid(board->supervisor, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
    if (WIFEXITED(status) || WIFSIGNALED(status)) {
      board->supervisor = 0;
      if (status) tf_folder_sweep();
      tf_board_renew(board);
      return;
    }
    if (!board->is_ending) board->kill_at = WIFSTOPPED(status) ? tf_now() + TF_SILENCE_LIMIT : 0;
  }
  if (board->kill_at && tf_now() > board->kill_at) kill(board->supervisor, SIGKILL);
}
