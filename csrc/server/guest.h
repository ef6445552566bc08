/* A connection's handshake, up to the start of its session. It touches no socket: bytes go into
 * `input`, and what is to be sent comes out in `output`. Until a guest is admitted, it holds
 * nothing that another could need. */
#ifndef TUNEFLEET_SERVER_GUEST_H
#define TUNEFLEET_SERVER_GUEST_H

#include "server/board.h"

typedef enum {
  TF_GUEST_KEY,      /* TVM's magic and key are due */
  TF_GUEST_INIT,     /* InitServer is due, with our clients' proof in it */
  TF_GUEST_REFUSED,  /* a stock client, which can be told why only after its first request */
  TF_GUEST_ADMITTED, /* waiting for the board */
  TF_GUEST_DONE,     /* to be closed */
} tf_guest_state;

typedef struct {
  tf_guest_state state;
  int is_trusted; /* by its address, or on the tracker's word */
  int is_ours;
  char peer[TF_ADDRESS_TEXT];
  char ticket[TF_TICKET_SIZE]; /* empty if it came without one */
  char nonce[TF_HEX_SIZE], proof[TF_HEX_SIZE];
  char holder[TF_HOLDER_SIZE];
  double timeout;
  tf_buffer input, output;
  tf_error refusal; /* empty unless it was refused */
} tf_guest;

/* How many more bytes the guest may take. Reading no further leaves the rest to the session. */
size_t tf_guest_wants(const tf_guest *guest);

/* Call after each addition to `input`. */
void tf_guest_advance(tf_guest *guest, const tf_board *board);

/* Turns away one of our own clients, with a word that tells it which kind of refusal this is. */
void tf_guest_refuse(tf_guest *guest, const char *kind, const char *detail);

/* Answers an admitted guest's InitServer. */
void tf_guest_greet(tf_guest *guest, const tf_board *board);

#endif
