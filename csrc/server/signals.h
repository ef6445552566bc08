/* Turns signals into something that poll can wait for. */
#ifndef TUNEFLEET_SERVER_SIGNALS_H
#define TUNEFLEET_SERVER_SIGNALS_H

/* Returns a descriptor that becomes readable when a child changes state or we are told to stop.
 * A forked process calls it again. */
int tf_signals_watch(void);

/* Empties that descriptor. */
void tf_signals_drain(void);

int tf_signals_fd(void);

/* SIGTERM, SIGINT or SIGHUP if one has come, or else 0. */
int tf_told_to_stop(void);

/* Gives all signals their default actions again. */
void tf_signals_reset(void);

#endif
