#include "server/uplink.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "server/json.h"
#include "timing/clock.h"

enum { PING = 1, PUT = 3, UPDATE_INFO = 5, PENDING = 7, PROVE = 100, REGISTER, REPORT, LEAVE };
enum { MAX_MESSAGE = 64 << 10, POLLS_BEFORE_RENEWAL = 3 };

static const double REDIAL = 0.25, DIAL_LIMIT = 1.5, HANDSHAKE_LIMIT = 5, REPORT_PERIOD = 2;

static const tf_address *tracker_of(const tf_uplink *u) { return &u->addresses[u->current]; }

/* Says each state once, not at every attempt. */
static void say(tf_uplink *u, const char *text) {
  if (strcmp(text, u->last_said.text)) tf_say("%s", text);
  tf_fail(&u->last_said, "%s", text);
}

/* Goes on to the tracker's next address, or after the last one pauses and starts again.
 * Returns -1, like every step here that ends the connection. */
static int drop(tf_uplink *u, const char *why) {
  if (u->state != TF_UPLINK_DOWN) close(u->fd);
  int has_more = u->state <= TF_UPLINK_DIALING && u->current + 1 < u->address_count;
  u->state = TF_UPLINK_DOWN;
  u->input.size = 0;
  u->current = has_more ? u->current + 1 : 0;
  u->deadline = has_more ? 0 : tf_now() + REDIAL;
  u->board->lease->should_yield = 0;
  if (has_more) return -1;
  tf_error line;
  int v6 = strchr(tf_options.tracker_host, ':') != NULL;
  tf_fail(&line, v6 ? "tracker [%s]:%d: %.700s; retrying" : "tracker %s:%d: %.700s; retrying",
          tf_options.tracker_host, tf_options.tracker_port, why);
  say(u, line.text);
  return -1;
}

static int fail_to_dial(tf_uplink *u, int cause) {
  tf_error why;
  tf_fail(&why, "cannot connect (%s). %s", strerror(cause),
          cause == ECONNREFUSED
              ? "Check that it runs, and that its --host is not loopback if this is another machine"
              : "Check the address, that its machine is up, and that no firewall blocks the port");
  return drop(u, why.text);
}

static void enter(tf_uplink *u, tf_uplink_state state, double limit) {
  u->state = state;
  u->deadline = tf_now() + limit;
}

/* A round starts with the addresses last found, so a resolver that is down keeps no board away. */
static int has_address(tf_uplink *u) {
  if (u->current) return 1;
  tf_lookup *lookup = &u->lookup;
  tf_lookup_start(lookup);
  memcpy(u->addresses, lookup->addresses, sizeof u->addresses);
  u->address_count = lookup->count;
  if (!lookup->count && lookup->error.text[0]) drop(u, lookup->error.text);
  return lookup->count;
}

static int dial(tf_uplink *u) {
  u->fd = tf_dial(tracker_of(u));
  if (u->fd < 0) return fail_to_dial(u, errno);
  enter(u, TF_UPLINK_DIALING, DIAL_LIMIT);
  return 0;
}

/* A message is begun, added to, and sent. */
static tf_buffer begin(int code) {
  tf_buffer message = {0};
  tf_buffer_printf(&message, "size[%d", code);
  return message;
}

static void add_text(tf_buffer *message, const char *name, const char *text) {
  tf_buffer_printf(message, "\"%s\":", name);
  tf_buffer_json(message, text);
  tf_buffer_printf(message, ",");
}

static void send_message(tf_uplink *u, tf_buffer *message) {
  tf_buffer_printf(message, "]");
  if (!message->failed) memcpy(message->data, &(uint32_t){(uint32_t)message->size - 4}, 4);
  if (u->state != TF_UPLINK_DOWN &&
      (message->failed || tf_send_now(u->fd, message->data, message->size))) {
    drop(u, "the connection broke");
  }
  tf_buffer_free(message);
}

/* The host to advertise, or null to let the tracker use the one that it sees. */
static void add_host(tf_buffer *message, const tf_board *board) {
  char host[TF_ADDRESS_TEXT];
  tf_address_host(&board->address, host);
  if (tf_options.custom_address) {
    tf_buffer_json(message, tf_options.custom_address);
  } else if (tf_options.host && strcmp(host, "0.0.0.0") && strcmp(host, "::")) {
    tf_buffer_json(message, host);
  } else {
    tf_buffer_printf(message, "null");
  }
}

static void report(tf_uplink *u) {
  tf_board *board = u->board;
  tf_buffer message = begin(u->state == TF_UPLINK_OURS ? REPORT
                            : board->has_changed       ? PUT
                                                       : PENDING);
  if (u->state == TF_UPLINK_OURS) {
    tf_buffer_printf(&message, ",{");
    add_text(&message, "ticket", board->ticket);
    if (board->supervisor) {
      add_text(&message, "holder", board->holder);
      add_text(&message, "peer", board->peer);
      tf_buffer_printf(&message, "\"held_for\":%.3f,", tf_now() - board->held_since);
    }
    tf_buffer_printf(&message, "\"trials\":%u}", (unsigned)board->lease->trials);
  } else if (board->has_changed) {
    tf_buffer_printf(&message, ",\"%s\",[%d,\"%s\"],", tf_options.key,
                     tf_address_port(&board->address), board->ticket);
    add_host(&message, board);
    u->missed_polls = 0;
  }
  /* A stock tracker is told nothing during a session. */
  if (u->state == TF_UPLINK_OURS || board->ticket[0]) send_message(u, &message);
  tf_buffer_free(&message);
  board->has_changed = 0;
  u->next_report = tf_now() + REPORT_PERIOD;
}

/* Without --host we listen on the interface that reaches the tracker, which may have changed. */
static void follow_route(tf_uplink *u) {
  tf_address local;
  tf_error error;
  char now[TF_ADDRESS_TEXT], before[TF_ADDRESS_TEXT];
  if (tf_options.host || getsockname(u->fd, &local.any, &(socklen_t){sizeof local})) return;
  if (!strcmp(tf_address_host(&local, now), tf_address_host(&u->board->address, before))) return;
  if (tf_board_listen(u->board, local, &error)) tf_say("%s", error.text);
}

static int join(tf_uplink *u, tf_uplink_state state) {
  tf_board *board = u->board;
  follow_route(u);
  if (!u->instance[0]) tf_nonce(u->instance);
  int ours = state == TF_UPLINK_OURS;
  tf_buffer message = begin(ours ? REGISTER : UPDATE_INFO);
  tf_buffer_printf(&message, ",{\"key\":\"%s%s\",", ours ? "" : "server:", tf_options.key);
  add_text(&message, "instance", u->instance);
  tf_buffer_printf(&message, "\"tunefleet\":%s,\"addr\":[", (const char *)board->description.data);
  add_host(&message, board);
  tf_buffer_printf(&message, ",%d]}", tf_address_port(&board->address));
  enter(u, state, TF_SILENCE_LIMIT);
  tf_board_renew(board); /* The last tracker may have given the old ticket away. */
  send_message(u, &message);
  tf_error line;
  char address[TF_ADDRESS_TEXT];
  tf_fail(&line, "joined the %stracker %s under the key '%s'", ours ? "" : "stock ",
          tf_address_text(tracker_of(u), address), tf_options.key);
  if (u->state == state) say(u, line.text);
  return 0;
}

static int send_hello(tf_uplink *u, uint32_t magic) {
  if (magic == TF_SERVER_MAGIC) return drop(u, "that is a device server's port, not a tracker's");
  if (magic != TF_TRACKER_MAGIC) return drop(u, "what answers there is not a tracker");
  tf_nonce(u->our_nonce);
  tf_buffer message = begin(PING);
  tf_buffer_printf(&message, ",{\"hello\":1,\"nonce\":\"%s\"}", u->our_nonce);
  enter(u, TF_UPLINK_HELLO, HANDSHAKE_LIMIT);
  send_message(u, &message);
  return 0;
}

static int distrust(tf_uplink *u, const char *what) {
  tf_error why;
  char host[TF_ADDRESS_TEXT];
  tf_fail(&why, "%s. To join it all the same, start this server with --trust %s", what,
          tf_address_host(tracker_of(u), host));
  return drop(u, why.text);
}

static int on_hello(tf_uplink *u, tf_span reply) {
  if (!*tf_json_member(reply, "nonce", u->their_nonce, sizeof u->their_nonce)) {
    if (tf_is_trusted(tracker_of(u))) return join(u, TF_UPLINK_STOCK);
    return distrust(u, "it is a stock TVM tracker, which cannot prove that it has the fleet token");
  }
  /* Read anew, so that a token copied to the board later needs no restart. */
  tf_token *token = &u->board->token;
  tf_error error;
  if (tf_token_load(token, tf_options.token_file, 0, &error)) return drop(u, error.text);
  char proof[TF_HEX_SIZE] = "";
  if (token->secret[0]) tf_prove(token->secret, "member", u->their_nonce, u->our_nonce, proof);
  tf_buffer message = begin(PROVE);
  tf_buffer_printf(&message, ",{\"proof\":\"%s\"}", proof);
  enter(u, TF_UPLINK_PROVING, HANDSHAKE_LIMIT);
  send_message(u, &message);
  return 0;
}

static int on_proof(tf_uplink *u, tf_span reply) {
  const tf_token *token = &u->board->token;
  char text[512];
  tf_error why;
  if (*tf_json_member(reply, "refused", text, sizeof text)) {
    tf_fail(&why,
            token->secret[0] ? "it refused the token from %.300s. %s"
                             : "it needs the fleet token, and there is none at %.300s. %s",
            token->source, text);
    return drop(u, why.text);
  }
  tf_span proof = tf_string(tf_json_member(reply, "proof", text, sizeof text)).span;
  if (tf_is_proof(proof, token->secret, "tracker", u->their_nonce, u->our_nonce) ||
      tf_is_trusted(tracker_of(u))) {
    return join(u, TF_UPLINK_OURS);
  }
  return distrust(u, "it did not prove that it has this server's token");
}

static void on_order(tf_uplink *u, tf_span message) {
  tf_board *board = u->board;
  char order[16], detail[512];
  tf_json_member(message, "do", order, sizeof order);
  tf_json_member(message, "detail", detail, sizeof detail);
  u->deadline = tf_now() + TF_SILENCE_LIMIT;
  if (!strcmp(order, "report")) u->next_report = 0;
  if (!strcmp(order, "renew") && !strcmp(detail, board->ticket)) tf_board_renew(board);
  if (!strcmp(order, "yield")) board->lease->should_yield = detail[0] != 0;
  if (!strcmp(order, "revoke")) tf_board_revoke(board, detail);
  if (!strcmp(order, "relay")) u->relay(tracker_of(u), detail);
  if (!strcmp(order, "exit")) tf_fail(&u->dismissal, "%s", detail);
}

/* A ticket that a stock tracker gave away, and that nobody has come with, is replaced. */
static void on_pending(tf_uplink *u, tf_span list) {
  const char *ticket = u->board->ticket;
  if (!list.size || list.data[0] != '[' || !ticket[0]) return;
  u->missed_polls = memmem(list.data, list.size, ticket, strlen(ticket)) ? 0 : u->missed_polls + 1;
  if (u->missed_polls == POLLS_BEFORE_RENEWAL) tf_board_renew(u->board);
}

static int receive(tf_uplink *u) {
  uint8_t *room = tf_buffer_reserve(&u->input, 4096);
  ssize_t got = room ? recv(u->fd, room, 4096, MSG_DONTWAIT) : 0;
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (got <= 0) {
    return drop(u, u->state == TF_UPLINK_MAGIC ? "it hung up at once, so it may not be a tracker"
                                               : "the connection was closed");
  }
  u->input.size += (size_t)got;
  while (u->input.size >= 4) {
    uint32_t word;
    memcpy(&word, u->input.data, 4);
    tf_span message = {u->input.data + 4, u->state == TF_UPLINK_MAGIC ? 0 : word};
    if (message.size > MAX_MESSAGE) return drop(u, "it sent a message of over 64 KiB");
    if (u->input.size < 4 + message.size) return 0;
    switch (u->state) {
      case TF_UPLINK_MAGIC:
        send_hello(u, word);
        break;
      case TF_UPLINK_HELLO:
        on_hello(u, message);
        break;
      case TF_UPLINK_PROVING:
        on_proof(u, message);
        break;
      case TF_UPLINK_OURS:
        on_order(u, message);
        break;
      default:
        on_pending(u, message);
    }
    if (u->state != TF_UPLINK_DOWN) tf_buffer_drop(&u->input, 4 + message.size);
  }
  return 0;
}

void tf_uplink_leave(tf_uplink *u) {
  if (u->state != TF_UPLINK_OURS) return;
  tf_buffer message = begin(LEAVE);
  send_message(u, &message);
}

struct pollfd tf_uplink_poll(const tf_uplink *u) {
  short events = u->state == TF_UPLINK_DIALING ? POLLOUT : POLLIN;
  return (struct pollfd){u->state == TF_UPLINK_DOWN ? -1 : u->fd, events, 0};
}

void tf_uplink_step(tf_uplink *u, short events) {
  if (events && u->state == TF_UPLINK_DIALING) {
    int cause = tf_dial_result(u->fd);
    if (!cause && tf_send_now(u->fd, &(uint32_t){TF_TRACKER_MAGIC}, 4)) cause = errno;
    if (cause) fail_to_dial(u, cause);
    if (!cause) enter(u, TF_UPLINK_MAGIC, HANDSHAKE_LIMIT);
  } else if (events) {
    receive(u);
  } else if (u->state == TF_UPLINK_DIALING && tf_now() > u->deadline) {
    fail_to_dial(u, ETIMEDOUT);
  } else if (u->state != TF_UPLINK_DOWN && u->state != TF_UPLINK_STOCK && tf_now() > u->deadline) {
    drop(u, "it does not answer");
  }
  tf_lookup_collect(&u->lookup);
  while (u->state == TF_UPLINK_DOWN && tf_now() > u->deadline && has_address(u)) dial(u);
  if (u->state >= TF_UPLINK_OURS && (u->board->has_changed || tf_now() > u->next_report)) report(u);
}
