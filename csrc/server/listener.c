#include "server/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/guest.h"
#include "server/signals.h"
#include "server/uplink.h"
#include "timing/clock.h"

enum { MAX_GUESTS = 128, TICK_MS = 250 };

static const double HANDSHAKE_LIMIT = 5;
/* Long enough for the last session to finish closing. Stock clients wait without limit. */
static const double BUSY_LIMIT = 0.5;

typedef struct {
  int fd;
  int is_dialing; /* to the tracker, which will relay a client */
  double deadline;
  tf_guest guest;
} connection;

static tf_board board;
static connection *guests[MAX_GUESTS]; /* oldest first */
static int guest_count;

static void dismiss(int index) {
  connection *c = guests[index];
  static double quiet_until; /* Strangers must not fill the log. */
  if (c->guest.refusal.text[0] && tf_now() > quiet_until) {
    tf_say("%s", c->guest.refusal.text);
    quiet_until = tf_now() + 1;
  }
  close(c->fd);
  tf_buffer_free(&c->guest.input);
  tf_buffer_free(&c->guest.output);
  free(c);
  memmove(guests + index, guests + index + 1, (size_t)(--guest_count - index) * sizeof *guests);
}

/* When the room is full, the oldest stranger leaves, so that a flood cannot shut clients out. */
static connection *welcome(int fd, const tf_address *peer) {
  for (int i = 0; guest_count == MAX_GUESTS && i < MAX_GUESTS; i++) {
    if (guests[i]->guest.state != TF_GUEST_ADMITTED) dismiss(i);
  }
  connection *c = guest_count < MAX_GUESTS ? calloc(1, sizeof *c) : NULL;
  if (!c) {
    close(fd);
    return NULL;
  }
  c->fd = fd;
  c->deadline = tf_now() + HANDSHAKE_LIMIT;
  tf_address_host(peer, c->guest.peer);
  return guests[guest_count++] = c;
}

static void accept_guest(void) {
  tf_address peer;
  int fd =
      accept4(board.listener, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0 && errno != EAGAIN) tf_sleep(0.01); /* Out of descriptors: do not spin. */
  connection *c = fd < 0 ? NULL : welcome(fd, &peer);
  if (c) c->guest.is_trusted = tf_is_trusted(&peer);
}

/* A relayed guest is never trusted by address: the one that we see is the tracker's. */
static void dial_relay(const tf_address *tracker, const char *id) {
  int fd = tf_dial(tracker);
  connection *c = fd < 0 ? NULL : welcome(fd, tracker);
  if (!c) return;
  c->is_dialing = 1;
  tf_buffer_add(&c->guest.output, (uint32_t[]){TF_RELAY_MAGIC, (uint32_t)strlen(id)}, 8);
  tf_buffer_add(&c->guest.output, id, strlen(id));
}

static void read_from(connection *c) {
  tf_guest *guest = &c->guest;
  if (guest->state == TF_GUEST_ADMITTED) guest->state = TF_GUEST_DONE; /* It hung up. */
  for (size_t wanted; (wanted = tf_guest_wants(guest));) {
    uint8_t *room = tf_buffer_reserve(&guest->input, wanted);
    setsockopt(c->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    ssize_t got = room ? recv(c->fd, room, wanted, 0) : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (got <= 0) {
      guest->state = TF_GUEST_DONE;
      return;
    }
    guest->input.size += (size_t)got;
    tf_guest_advance(guest, &board);
    if (guest->state == TF_GUEST_ADMITTED) c->deadline = tf_now() + BUSY_LIMIT;
  }
}

static int flush(connection *c) {
  tf_buffer *output = &c->guest.output;
  int failed = output->failed || (output->size && tf_send_now(c->fd, output->data, output->size));
  output->size = 0;
  if (failed) c->guest.state = TF_GUEST_DONE;
  return failed;
}

/* The greeting goes first, so that the client reads it while we fork. */
static void start_session(connection *c) {
  tf_guest *guest = &c->guest;
  tf_terms terms = {.fd = c->fd, .is_ours = guest->is_ours, .timeout = guest->timeout};
  tf_guest_greet(guest, &board);
  if (!flush(c) && tf_board_lend(&board, terms, guest->holder, guest->peer)) {
    tf_say("cannot start a session: %s", strerror(errno));
  }
  guest->state = TF_GUEST_DONE;
}

static void seat(connection *c) {
  tf_guest *guest = &c->guest;
  int ticket_lapsed = guest->ticket[0] && strcmp(guest->ticket, board.ticket);
  if (guest->is_ours && ticket_lapsed) {
    tf_guest_refuse(guest, "ticket", "");
  } else if (!board.supervisor) {
    start_session(c);
  } else if (guest->is_ours && tf_now() > c->deadline) {
    tf_buffer held = {0};
    tf_buffer_printf(&held, "%.0f %s %s", tf_now() - board.held_since, board.peer, board.holder);
    tf_guest_refuse(guest, "held", held.failed ? "" : (const char *)held.data);
    tf_buffer_free(&held);
  }
}

static void attend(connection *c, short events) {
  tf_guest *guest = &c->guest;
  if (events && !c->is_dialing) read_from(c);
  if (events) c->is_dialing = 0;
  if (guest->state == TF_GUEST_ADMITTED) {
    seat(c);
  } else if (tf_now() > c->deadline) {
    guest->state = TF_GUEST_DONE;
  }
  if (!c->is_dialing) flush(c);
}

static short events_of(const connection *c) {
  if (c->is_dialing) return POLLOUT;
  return c->guest.state == TF_GUEST_ADMITTED ? POLLRDHUP : POLLIN;
}

static void take_turn(tf_uplink *uplink) {
  struct pollfd fds[3 + MAX_GUESTS] = {
      {tf_signals_fd(), POLLIN, 0}, {board.listener, POLLIN, 0}, tf_uplink_poll(uplink)};
  for (int i = 0; i < guest_count; i++) {
    fds[3 + i] = (struct pollfd){guests[i]->fd, events_of(guests[i]), 0};
  }
  if (poll(fds, (nfds_t)(3 + guest_count), TICK_MS) < 0) return;
  if (fds[0].revents) tf_signals_drain();
  tf_board_check(&board);
  for (int i = 0; i < guest_count; i++) attend(guests[i], fds[3 + i].revents);
  for (int i = guest_count - 1; i >= 0; i--) {
    if (guests[i]->guest.state == TF_GUEST_DONE) dismiss(i);
  }
  if (fds[1].revents) accept_guest();
  if (tf_options.tracker_port) tf_uplink_step(uplink, fds[2].revents);
}

int tf_serve_board(tf_error *error) {
  static tf_uplink uplink = {.board = &board, .relay = dial_relay};
  if (tf_board_open(&board, error)) return -1;
  if (tf_options.tracker_port) {
    tf_uplink_step(&uplink, 0);
  } else {
    tf_say("there is no --tracker, so clients connect directly, with the token from %s",
           board.token.source);
  }
  while (!tf_told_to_stop() && !uplink.dismissal.text[0]) take_turn(&uplink);
  /* A SIGHUP is a lost terminal, which nobody meant. */
  if (tf_told_to_stop() == SIGTERM || tf_told_to_stop() == SIGINT) tf_uplink_leave(&uplink);
  close(board.listener);
  tf_board_revoke(&board, "the server was stopped");
  while (board.supervisor) {
    tf_sleep(0.005);
    tf_board_check(&board);
  }
  *error = uplink.dismissal;
  return error->text[0] ? -1 : 0;
}
