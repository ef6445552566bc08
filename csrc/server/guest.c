#include "server/guest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/dialect.h"

enum { MAX_KEY_LINE = 1024, MAX_PACKET = 8192 };

static uint64_t number_at(const tf_guest *guest, size_t offset, size_t size) {
  uint64_t number = 0;
  memcpy(&number, guest->input.data + offset, size);
  return number;
}

/* The size of the message under way, as far as its bytes so far tell. */
static uint64_t message_size(const tf_guest *guest) {
  size_t size = guest->input.size;
  if (guest->state == TF_GUEST_KEY) return size < 4 ? 4 : size < 8 ? 8 : 8 + number_at(guest, 4, 4);
  if (size < 8) return 8;
  return number_at(guest, 0, 8) > MAX_PACKET ? UINT32_MAX : 8 + number_at(guest, 0, 8);
}

size_t tf_guest_wants(const tf_guest *guest) {
  return guest->state < TF_GUEST_ADMITTED ? (size_t)message_size(guest) - guest->input.size : 0;
}

static void add_i32(tf_buffer *out, size_t number) {
  tf_buffer_add(out, &(uint32_t){(uint32_t)number}, 4);
}

static void add_packet(tf_guest *guest, tf_code code, tf_dialect dialect, const tf_value *values,
                       int count) {
  tf_buffer body = {0};
  tf_encode(&body, dialect, values, count);
  tf_buffer_add(&guest->output, &(uint64_t){4 + body.size}, 8);
  add_i32(&guest->output, code);
  tf_buffer_add(&guest->output, body.data, body.size);
  tf_buffer_free(&body);
}

static void send_refusal(tf_guest *guest, tf_dialect dialect) {
  tf_value text = tf_string(guest->refusal.text);
  add_packet(guest, TF_EXCEPTION, dialect, &text, 1);
  guest->state = TF_GUEST_DONE;
}

void tf_guest_refuse(tf_guest *guest, const char *kind, const char *detail) {
  tf_value values[] = {tf_string(kind), tf_string(detail)};
  add_packet(guest, TF_EXCEPTION, TF_FFI, values, 2);
  guest->state = TF_GUEST_DONE;
}

/* A ticket may be followed by a dot and the tracker's word that it trusts the bearer. */
static int accept_key(tf_guest *guest, const tf_board *board, const char *key) {
  size_t size = strlen(key), ticket_size = strlen(board->ticket);
  if (!key[0] || !strcmp(key, tf_options.key)) return 1;
  if (size < ticket_size) return 0;
  if (!tf_same_secret((tf_span){(const uint8_t *)key, ticket_size}, board->ticket)) return 0;
  strcpy(guest->ticket, board->ticket);
  const char *word = key + ticket_size;
  if (word[0] == '.') {
    guest->is_trusted |=
        tf_is_proof(tf_string(word + 1).span, board->token.secret, "vouch", guest->ticket, "");
  }
  return 1;
}

static void read_key(tf_guest *guest, const tf_board *board, tf_span line) {
  char text[MAX_KEY_LINE + 1], banner[TF_MAX_KEY + 96];
  guest->state = TF_GUEST_DONE;
  if (tf_span_text(line, text, sizeof text) || strncmp(text, "client:", 7)) return;
  const char *timeout = strstr(text, " -timeout=");
  guest->timeout = timeout && atof(timeout + 10) > 0 ? atof(timeout + 10) : 0;
  text[strcspn(text, " ")] = 0;
  if (!accept_key(guest, board, text + 7)) {
    add_i32(&guest->output, TF_KEY_MISMATCH);
    return;
  }
  /* A ticket is as fresh as a nonce, and lets its bearer send the proof along with the key. */
  if (guest->ticket[0]) {
    strcpy(guest->nonce, strchr(guest->ticket, ':') + 1);
  } else {
    tf_nonce(guest->nonce);
  }
  snprintf(banner, sizeof banner, "server:%s tunefleet=1 nonce=%s", tf_options.key, guest->nonce);
  add_i32(&guest->output, TF_SERVER_MAGIC);
  add_i32(&guest->output, strlen(banner));
  tf_buffer_add(&guest->output, banner, strlen(banner));
  guest->state = TF_GUEST_INIT;
}

/* ("tunefleet", its nonce, its proof, who it is). The client proves first, so that a stranger
 * learns nothing on which to try out tokens. */
static void read_hello(tf_guest *guest, const tf_board *board, const tf_value *args) {
  char nonce[TF_HEX_SIZE];
  const char *secret = board->token.secret;
  guest->is_ours = 1;
  if (tf_span_text(args[1].span, nonce, sizeof nonce) ||
      tf_span_text(args[3].span, guest->holder, sizeof guest->holder)) {
    guest->state = TF_GUEST_DONE;
  } else if (tf_is_proof(args[2].span, secret, "client", guest->nonce, nonce)) {
    tf_prove(secret, "server", guest->nonce, nonce, guest->proof);
    guest->state = TF_GUEST_ADMITTED;
  } else if (guest->is_trusted) {
    guest->state = TF_GUEST_ADMITTED;
  } else {
    tf_fail(&guest->refusal, "%s does not have this server's token", guest->peer);
    tf_guest_refuse(guest, "token", guest->peer);
  }
}

static void read_init(tf_guest *guest, const tf_board *board, tf_reader *body) {
  tf_value args[TF_MAX_VALUES];
  tf_span version = tf_read_span(body);
  tf_reader again = *body;
  int count = tf_decode(body, TF_FFI, args);
  if (tf_values_match(args, count, "ssss*") && tf_span_is(args[0].span, "tunefleet")) {
    read_hello(guest, board, args);
  } else if (!tf_span_is(version, "0.8.0")) {
    tf_fail(&guest->refusal, "the client's protocol is too old: server protocol=0.8.0");
    send_refusal(guest, TF_LEGACY);
  } else if (count) {
    tf_fail(&guest->refusal, "tunefleet-server has no session constructors");
    send_refusal(guest, tf_decode(&again, TF_LEGACY, args) > 0 ? TF_LEGACY : TF_FFI);
  } else if (guest->is_trusted) {
    guest->state = TF_GUEST_ADMITTED;
  } else {
    tf_fail(&guest->refusal,
            "tunefleet-server refused %s: a stock TVM client cannot prove that it has the fleet "
            "token. To admit it, start the server or its tracker with --trust %s",
            guest->peer, guest->peer);
    add_packet(guest, TF_RETURN, TF_FFI, NULL, 0);
    guest->state = TF_GUEST_REFUSED;
  }
}

static void read_packet(tf_guest *guest, const tf_board *board, tf_span packet) {
  tf_reader body = {.rest = packet};
  int32_t code;
  tf_read(&body, &code, 4);
  if (guest->state == TF_GUEST_REFUSED) {
    tf_value args[TF_MAX_VALUES];
    tf_dialect dialect = TF_UNDECIDED;
    tf_error ignored;
    tf_decode_request((tf_code)code, body.rest, &dialect, args, &ignored);
    send_refusal(guest, dialect ? dialect : TF_FFI);
  } else if (code == TF_INIT_SERVER) {
    read_init(guest, board, &body);
  } else {
    guest->state = TF_GUEST_DONE;
  }
}

void tf_guest_advance(tf_guest *guest, const tf_board *board) {
  int at_key = guest->state == TF_GUEST_KEY;
  if (at_key && guest->input.size >= 4 && number_at(guest, 0, 4) != TF_SERVER_MAGIC) {
    add_i32(&guest->output, TF_SERVER_MAGIC); /* Tells a lost tracker client what we are. */
    guest->state = TF_GUEST_DONE;
  } else if (message_size(guest) > 8 + (at_key ? MAX_KEY_LINE : MAX_PACKET)) {
    guest->state = TF_GUEST_DONE;
  } else if (!tf_guest_wants(guest)) {
    tf_span message = {guest->input.data + 8, guest->input.size - 8};
    if (at_key) {
      read_key(guest, board, message);
    } else {
      read_packet(guest, board, message);
    }
    guest->input.size = 0;
  }
}

void tf_guest_greet(tf_guest *guest, const tf_board *board) {
  tf_value values[] = {tf_string(guest->proof), tf_string((const char *)board->description.data)};
  /* An empty sequence is the one answer that both stock dialects accept. */
  add_packet(guest, TF_RETURN, TF_FFI, values, guest->is_ours ? 2 : 0);
}
