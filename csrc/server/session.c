#include "server/session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/describe.h"
#include "server/dialect.h"
#include "server/forward.h"
#include "server/functions.h"
#include "server/signals.h"
#include "timing/clock.h"
#include "vta/drivers/machine.h"

static const tf_span NOTHING;

static int should_end(void *context, tf_error *error) {
  tf_session *s = context;
  const char *farewell = s->terms.lease->farewell;
  if (s->terms.timeout && tf_now() - s->started > s->terms.timeout) {
    tf_fail(
        error,
        "RPCSessionTimeoutError: the session's limit of %g s, which session_timeout= sets, is over",
        s->terms.timeout);
  } else if (tf_told_to_stop() || getppid() != s->parent) {
    tf_fail(error, "SessionClosed: %.255s", farewell[0] ? farewell : "the server was stopped");
  } else {
    return 0;
  }
  s->has_farewell = 1;
  return -1;
}

static void send_values(tf_session *s, tf_code code, tf_value value) {
  tf_buffer_clear(&s->reply);
  tf_encode(&s->reply, s->dialect ? s->dialect : TF_FFI, &value, 1);
  tf_link_send(&s->link, code, tf_contents(&s->reply), NOTHING);
}

/* Reads the start of a copy, which says what memory it means. */
static int read_copy_head(tf_session *s, uint64_t *left, tf_tensor *tensor, uint64_t *bytes) {
  uint8_t head[TF_TENSOR_HEAD + 8 * TF_MAX_DIMENSIONS + 16];
  uint32_t ndim;
  if (*left < TF_TENSOR_HEAD || tf_link_read(&s->link, head, TF_TENSOR_HEAD)) return -1;
  *left -= TF_TENSOR_HEAD;
  memcpy(&ndim, head + TF_TENSOR_NDIM_AT, 4);
  size_t rest = 8 * (size_t)ndim + 16;
  if (ndim > TF_MAX_DIMENSIONS || *left < rest) return -1;
  if (tf_link_read(&s->link, head + TF_TENSOR_HEAD, rest)) return -1;
  *left -= rest;
  tf_reader reader = {.rest = {head, TF_TENSOR_HEAD + rest}};
  tf_read_tensor(&reader, tensor);
  tf_read(&reader, bytes, 8);
  return 0;
}

/* The bytes go straight between the socket and the array, whatever their number. */
static int copy(tf_session *s, tf_code code, uint64_t left, tf_error *error) {
  uint64_t bytes = 0;
  tf_tensor tensor;
  const tf_array *array = NULL;
  if (read_copy_head(s, &left, &tensor, &bytes) || left != (code == TF_COPY_TO ? bytes : 0)) {
    tf_fail(error, "a copy is malformed");
  } else if (tensor.data & TF_FORWARDED) {
    if (tf_link_read_body(&s->link, &s->request, left)) return -1;
    return tf_forward_copy(s, code, tensor, bytes, tf_contents(&s->request), error);
  } else {
    array = tf_arena_find(&s->arena, &tensor, bytes, error);
  }
  if (!array) {
    tf_link_read(&s->link, NULL, left);
    return -1;
  }
  uint8_t *data = array->data + tensor.byte_offset;
  if (code == TF_COPY_FROM) {
    return tf_link_send(&s->link, TF_COPY_ACK, (tf_span){data, (size_t)bytes}, NOTHING);
  }
  s->arena.version++;
  if (!tf_link_read(&s->link, data, bytes)) send_values(s, TF_RETURN, tf_none());
  return 0;
}

/* Every array lies in the arena, and is lent to its device for each call. A stock client's GPU
 * code needs TVM's runtime, so without that it is told of no GPU. */
static int require_place(const tf_session *s, tf_place place, tf_error *error) {
  if (place.type == TF_CPU) return 0;
  if (place.type == TF_EXT_DEV) return vta_require_machine(error);
  if (s->terms.is_ours && (place.type == TF_OPENCL || place.type == TF_CUDA)) {
    return tf_require_gpu(s->terms.description, place, error);
  }
  return tf_fail(error, "an array on device type %d " TF_FIX_NO_RUNTIME, place.type);
}

static int allocate(tf_session *s, tf_place place, uint64_t bytes, tf_value *out, tf_error *error) {
  if (require_place(s, place, error)) return -1;
  *out = tf_handle(TF_V_POINTER, 0);
  return tf_arena_allocate(&s->arena, bytes, &out->handle, error);
}

static int copy_among(tf_session *s, const tf_tensor *from, const tf_tensor *to, tf_error *error) {
  uint64_t bytes;
  const tf_array *source = tf_arena_find_all(&s->arena, from, &bytes, error);
  const tf_array *target = source ? tf_arena_find(&s->arena, to, bytes, error) : NULL;
  if (!target) return -1;
  s->arena.version++;
  memmove(target->data + to->byte_offset, source->data + from->byte_offset, (size_t)bytes);
  return 0;
}

static int serve_request(tf_session *s, tf_code code, const tf_value *args, tf_value *out,
                         tf_error *error) {
  uint64_t bytes;
  switch (code) {
    case TF_GET_GLOBAL:
      *out = tf_handle(TF_V_POINTER, tf_builtin_handle(args[0].span));
      return 0;
    case TF_FREE_HANDLE:
      tf_handles_free(&s->handles, args[0].handle);
      return 0;
    case TF_GET_ATTRIBUTE: /* Only the first is answered: whether the device exists. */
      if (args[1].integer == 0) *out = tf_int(!require_place(s, args[0].place, error));
      return 0;
    case TF_ALLOCATE:
      if (args[1].handle >> 48) return tf_fail(error, "an array's size is negative or too large");
      return allocate(s, args[0].place, args[1].handle, out, error);
    case TF_ALLOCATE_TENSOR:
      if (tf_tensor_bytes(&args[0].tensor, &bytes)) {
        return tf_fail(error, "an array's shape is negative or too large");
      }
      return allocate(s, args[0].tensor.place, bytes, out, error);
    case TF_FREE_DATA:
      return tf_arena_free(&s->arena, args[1].handle, error);
    case TF_COPY_AMONG:
      return copy_among(s, &args[0].tensor, &args[1].tensor, error);
    case TF_CREATE_STREAM:
    case TF_GET_STREAM:
      *out = tf_handle(TF_V_POINTER, 0);
      return 0;
    case TF_SET_DEVICE: /* The same bytes in both dialects, so it can precede the decision. */
      *out = args[0];
      return 0;
    default: /* Every call is finished before it is answered, so streams need nothing. */
      return 0;
  }
}

static int call(tf_session *s, tf_error *error) {
  tf_value args[TF_MAX_VALUES], result = tf_none();
  tf_reader reader = {.rest = tf_contents(&s->request)};
  uint64_t function;
  tf_read(&reader, &function, 8);
  int count = tf_decode(&reader, s->dialect, args);
  if (count < 0) return tf_fail(error, "a call's arguments are malformed");
  if (tf_forwards_call(function, args, count)) {
    return tf_forward_call(s, function, args, count, error);
  }
  if (tf_call_function(s, function, args, count, &result, error)) return -1;
  tf_buffer_clear(&s->reply);
  tf_span tail = tf_encode_result(&s->reply, s->dialect, &result);
  if (s->result.failed || s->reply.failed) return tf_fail(error, "out of memory for the result");
  return tf_link_send(&s->link, TF_RETURN, tf_contents(&s->reply), tail);
}

static int serve_packet(tf_session *s, tf_code code, uint64_t size, tf_error *error) {
  if (code == TF_COPY_TO || code == TF_COPY_FROM) return copy(s, code, size, error);
  if (size > TF_MAX_PACKET) {
    tf_link_read(&s->link, NULL, size);
    return tf_fail(error, "a request of %llu bytes is over the limit of 1 GiB",
                   (unsigned long long)size);
  }
  if (tf_link_read_body(&s->link, &s->request, size)) return -1;
  if (code == TF_CALL) return call(s, error);
  tf_value args[TF_MAX_VALUES], out = tf_none();
  int count = tf_decode_request(code, tf_contents(&s->request), &s->dialect, args, error);
  if (count < 0) return -1;
  if (tf_forwards_request(code, args, count))
    return tf_forward_request(s, code, args, count, error);
  if (serve_request(s, code, args, &out, error)) return -1;
  send_values(s, TF_RETURN, out);
  return 0;
}

static void serve_packets(tf_session *s) {
  int32_t code;
  uint64_t size;
  tf_error error;
  while (!tf_link_next(&s->link, &code, &size) && code != TF_SHUTDOWN && !s->link.broken) {
    int failed = serve_packet(s, (tf_code)code, size, &error);
    if (failed && !s->link.broken) send_values(s, TF_EXCEPTION, tf_string(error.text));
    tf_buffer_clear(&s->request);
    tf_buffer_clear(&s->reply);
    tf_buffer_clear(&s->result);
  }
}

/* If a reply was cut off, the link has shut its writing side, and this sends nothing. */
static void say_farewell(tf_session *s) {
  tf_error why = s->link.error;
  if (!s->has_farewell) tf_fail(&why, "SessionClosed: the server gave up on us: %.900s", why.text);
  s->link.broken = 0;
  s->link.interrupted = NULL;
  s->link.deadline = tf_now() + 0.1;
  send_values(s, TF_EXCEPTION, tf_string(why.text));
}

static void close_worker(tf_worker *worker) {
  tf_worker_stop(worker);
  tf_buffer_free(&worker->reply);
}

void tf_serve_session(tf_terms terms) {
  tf_session session = {.terms = terms, .started = tf_now(), .parent = getppid()}, *s = &session;
  s->dialect = terms.is_ours ? TF_FFI : TF_UNDECIDED;
  s->caller = s->measurer = s->forwarder = (tf_worker){.arena = &s->arena, .client = &s->link};
  tf_link_open(&s->link, terms.fd);
  s->link.interrupted = should_end;
  s->link.context = s;
  s->link.quick_ack = !terms.is_ours;
  s->link.silence_limit = terms.is_ours && !terms.is_local ? TF_SILENCE_LIMIT : 0;
  if (terms.is_ours) tf_link_start_heartbeat(&s->link);
  s->link.broken |= tf_arena_open(&s->arena, &s->link.error);
  serve_packets(s);

  if (s->link.broken) say_farewell(s);
  close_worker(&s->measurer);
  close_worker(&s->caller);
  close_worker(&s->forwarder);
  tf_folder_close(&s->folder);
  tf_link_close(&s->link);
  tf_arena_close(&s->arena);
  tf_buffer *buffers[] = {&s->handles.slots, &s->request, &s->reply, &s->result};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) tf_buffer_free(buffers[i]);
}
