#include "rpc/link.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "timing/clock.h"

enum { TICK_MS = 100, CHUNK = 64 << 10, READ_AHEAD = 16 << 20, BODY_STEP = 8 << 20 };

static const uint8_t HEARTBEAT[8];

void tf_link_open(tf_link *link, int fd) {
  *link = (tf_link){.fd = fd, .owner = getpid(), .heard_at = tf_now()};
  pthread_mutex_init(&link->writing, NULL);
  /* A blocking read that times out costs one system call; polling first would cost two. */
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, TICK_MS * 1000},
             sizeof(struct timeval));
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static int broke(tf_link *link, const char *why) {
  if (!link->broken && why) tf_fail(&link->error, "%s", why);
  link->broken = 1;
  return -1;
}

static size_t unread(const tf_link *link) { return link->input.size - link->consumed; }

static int is_transient(void) { return errno == EAGAIN || errno == EINTR; }

static int check_limits(tf_link *link) {
  if (link->interrupted && link->interrupted(link->context, &link->error)) return broke(link, NULL);
  double now = tf_now();
  if (link->deadline && now > link->deadline) return broke(link, "no answer within the time limit");
  /* Bytes that wait to be read mean that it was we who were stopped. */
  if (link->silence_limit && now - link->heard_at > link->silence_limit &&
      !poll(&(struct pollfd){link->fd, POLLIN, 0}, 1, 0)) {
    tf_fail(&link->error, "no heartbeat for %.0f s: the peer is frozen or the link is down",
            link->silence_limit);
    return broke(link, NULL);
  }
  return 0;
}

/* The number of bytes received, which is 0 if none came in time. */
static ssize_t receive(tf_link *link, void *out, size_t size, int flags) {
  if (link->quick_ack) setsockopt(link->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
  ssize_t got = recv(link->fd, out, size, flags);
  if (got == 0) return broke(link, "the peer closed the connection");
  if (got < 0) return is_transient() ? 0 : broke(link, strerror(errno));
  link->heard_at = tf_now();
  return got;
}

static ssize_t fill(tf_link *link, int flags) {
  if (link->consumed >= unread(link)) {
    tf_buffer_drop(&link->input, link->consumed);
    link->consumed = 0;
  }
  uint8_t *room = tf_buffer_reserve(&link->input, CHUNK);
  if (!room) return broke(link, "out of memory");
  ssize_t got = receive(link, room, CHUNK, flags);
  if (got > 0) link->input.size += (size_t)got;
  return got;
}

short tf_link_events(const tf_link *link) {
  return unread(link) < READ_AHEAD ? POLLIN | POLLRDHUP : POLLRDHUP;
}

int tf_link_attend(tf_link *link, short events) {
  if (link->broken) return -1;
  if (unread(link) >= READ_AHEAD) {
    if (events & (POLLRDHUP | POLLHUP | POLLERR)) return broke(link, "the peer left");
    link->heard_at = tf_now(); /* Its heartbeats wait behind bytes that we chose not to read. */
  } else if (events & ~POLLOUT || tf_now() - link->heard_at > 1) {
    if (fill(link, MSG_DONTWAIT) < 0) return -1;
  }
  return check_limits(link);
}

int tf_link_read(tf_link *link, void *out, uint64_t size) {
  uint8_t *at = out;
  while (size) {
    ssize_t got = (ssize_t)(unread(link) < size ? unread(link) : size);
    if (got) {
      if (at) memcpy(at, link->input.data + link->consumed, (size_t)got);
      link->consumed += (size_t)got;
    } else if (link->broken) {
      return -1;
    } else {
      int direct = at && size >= CHUNK;
      got = direct ? receive(link, at, size < 1 << 30 ? (size_t)size : 1 << 30, 0) : fill(link, 0);
      if (got < 0 || check_limits(link)) return -1;
      if (!direct) continue;
    }
    size -= (uint64_t)got;
    if (at) at += got;
  }
  return 0;
}

int tf_link_next(tf_link *link, int32_t *code, uint64_t *size) {
  link->heard_at = tf_now();
  do {
    if (tf_link_read(link, size, 8)) return -1;
  } while (*size == 0);
  if (*size < 4) return broke(link, "a packet is too short to hold its code");
  *size -= 4;
  return tf_link_read(link, code, 4);
}

int tf_link_read_body(tf_link *link, tf_buffer *body, uint64_t size) {
  tf_buffer_clear(body);
  if (size > TF_MAX_PACKET) {
    tf_fail(&link->error, "a packet of %llu bytes is over the limit of 1 GiB",
            (unsigned long long)size);
    return broke(link, NULL);
  }
  while (body->size < size) {
    size_t step = size - body->size < BODY_STEP ? (size_t)size - body->size : BODY_STEP;
    uint8_t *room = tf_buffer_reserve(body, step);
    if (!room) {
      tf_fail(&link->error, "out of memory for a packet of %llu bytes", (unsigned long long)size);
      return broke(link, NULL);
    }
    if (tf_link_read(link, room, step)) return -1;
    body->size += step;
  }
  return 0;
}

static int write_all(tf_link *link, struct iovec *parts, int count) {
  while (count) {
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t sent = sendmsg(link->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && !is_transient()) {
      int cause = errno;
      fill(link, MSG_DONTWAIT); /* The peer may have said why it left. */
      return broke(link, cause == EPIPE ? "the peer closed the connection" : strerror(cause));
    }
    for (size_t left = sent < 0 ? 0 : (size_t)sent; count; parts++, count--) {
      if (left < parts->iov_len) {
        *parts = (struct iovec){(uint8_t *)parts->iov_base + left, parts->iov_len - left};
        break;
      }
      left -= parts->iov_len;
    }
    if (!count) break;
    struct pollfd wait = {link->fd, tf_link_events(link) | POLLOUT, 0};
    poll(&wait, 1, TICK_MS);
    if (tf_link_attend(link, wait.revents)) return -1;
  }
  return 0;
}

int tf_link_send(tf_link *link, int32_t code, tf_span head, tf_span tail) {
  if (link->broken) return -1;
  uint64_t size = 4 + (uint64_t)head.size + tail.size;
  pthread_mutex_lock(&link->writing);
  struct iovec parts[] = {{(void *)HEARTBEAT, link->owed},
                          {&size, 8},
                          {&code, 4},
                          {(void *)head.data, head.size},
                          {(void *)tail.data, tail.size}};
  link->heard_at = tf_now();
  int result = write_all(link, parts, 5);
  link->owed = 0;
  if (result) shutdown(link->fd, SHUT_WR); /* No heartbeat may pass for the rest of the packet. */
  pthread_mutex_unlock(&link->writing);
  return result;
}

static void send_heartbeat(tf_link *link) {
  if (pthread_mutex_trylock(&link->writing)) return; /* A packet is under way, and will do. */
  size_t size = link->owed ? link->owed : sizeof HEARTBEAT;
  ssize_t sent = send(link->fd, HEARTBEAT, size, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent > 0) link->owed = size - (size_t)sent;
  pthread_mutex_unlock(&link->writing);
}

/* Unlike tf_now, it runs on while the machine sleeps. */
static double time_since_boot(void) {
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double longest_gap(const tf_link *link) {
  double gap = time_since_boot() - link->beat_at;
  return gap > link->longest_gap ? gap : link->longest_gap;
}

double tf_link_longest_stop(tf_link *link) {
  if (!link->beating || link->owner != getpid()) return 0;
  pthread_mutex_lock(&link->resting);
  double gap = longest_gap(link);
  pthread_mutex_unlock(&link->resting);
  return gap;
}

static void *beat(void *context) {
  tf_link *link = context;
  pthread_mutex_lock(&link->resting);
  while (link->beating) {
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    next.tv_sec++;
    if (pthread_cond_timedwait(&link->woken, &link->resting, &next)) send_heartbeat(link);
    link->longest_gap = longest_gap(link);
    link->beat_at = time_since_boot();
  }
  pthread_mutex_unlock(&link->resting);
  return NULL;
}

int tf_link_start_heartbeat(tf_link *link) {
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&link->woken, &monotonic);
  pthread_condattr_destroy(&monotonic);
  pthread_mutex_init(&link->resting, NULL);

  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  link->beating = 1;
  link->beat_at = time_since_boot();
  int failed = pthread_create(&link->heart, NULL, beat, link);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failed) link->beating = 0;
  return failed ? broke(link, "cannot start a thread for heartbeats") : 0;
}

void tf_link_close(tf_link *link) {
  if (link->fd < 0) return;
  /* A forked child has no such thread, and must leave its parent's connection alone. */
  if (link->owner == getpid()) {
    shutdown(link->fd, SHUT_RDWR);
    if (link->beating) {
      pthread_mutex_lock(&link->resting);
      link->beating = 0;
      pthread_cond_signal(&link->woken);
      pthread_mutex_unlock(&link->resting);
      pthread_join(link->heart, NULL);
    }
  }
  close(link->fd);
  link->fd = -1;
  broke(link, "the session was closed");
  tf_buffer_free(&link->input);
  link->consumed = 0;
}
