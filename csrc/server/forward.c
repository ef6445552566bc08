#include "server/forward.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "server/functions.h"

enum { LEGACY_TENSOR_RESULT = 13, FFI_TENSOR_RESULT = 70, LEGACY_FUNCTION = 10 };

static const double START_LIMIT = 300;
static const tf_span NOTHING;

/* The runtime's last answer. It points into the worker's reply. */
static tf_value answer[TF_MAX_VALUES];
static tf_buffer packet;

static int start(tf_session *s, tf_error *error) {
  if (s->forwarder.pid) return 0;
  tf_value found;
  if (tf_worker_ask(&s->forwarder, TF_JOB_OPEN_RUNTIME, NULL, 0, START_LIMIT, &found, error)) {
    tf_worker_stop(&s->forwarder);
    return -1;
  }
  memcpy(&s->runtime, found.span.data, sizeof s->runtime);
  return 0;
}

static void begin(tf_code code) {
  tf_buffer_clear(&packet);
  tf_buffer_add(&packet, &(int32_t){code}, 4);
}

/* Sends `packet`. Returns how many values are in `answer`; a copy's data counts as one. */
static int exchange(tf_session *s, tf_error *error) {
  if (packet.failed) return tf_fail(error, "out of memory for a request");
  if (tf_worker_run(&s->forwarder, TF_JOB_RELAY, tf_contents(&packet), (tf_limits){0}, error)) {
    return -1;
  }
  tf_reader reader = {.rest = tf_contents(&s->forwarder.reply)};
  int32_t code;
  tf_read(&reader, &code, 4);
  answer[0] = (tf_value){.kind = TF_V_BYTES, .span = reader.rest};
  if (code == TF_COPY_ACK) return 1;
  int count = tf_decode(&reader, s->runtime.dialect, answer);
  if (count < 1) return tf_fail(error, "TVM's runtime returned a value that we cannot pass on");
  if (code == TF_RETURN) return count;
  /* A legacy error has a long stack trace, after its message or before it. */
  tf_span text = answer[0].span;
  const uint8_t *trace = memmem(text.data, text.size, "Stack trace:", 12);
  if (trace) text.size = (size_t)(trace - text.data);
  size_t skipped = text.size > 900 ? text.size - 900 : 0;
  return tf_fail(error, "%.*s", (int)(text.size - skipped), text.data + skipped);
}

static int request(tf_session *s, tf_code code, const tf_value *args, int count, tf_error *error) {
  begin(code);
  tf_encode(&packet, s->runtime.dialect, args, count);
  return exchange(s, error);
}

static int call(tf_session *s, uint64_t address, const tf_value *args, int count, tf_error *error) {
  begin(TF_CALL);
  tf_buffer_add(&packet, &address, 8);
  tf_encode(&packet, s->runtime.dialect, args, count);
  int results = exchange(s, error);
  return results == 1 ? tf_fail(error, "TVM's runtime returned no result") : results;
}

static int global(tf_session *s, const char *name, uint64_t *address, tf_error *error) {
  tf_value text = tf_string(name);
  if (request(s, TF_GET_GLOBAL, &text, 1, error) < 0) return -1;
  *address = answer[0].handle;
  return *address ? 0 : tf_fail(error, "TVM's runtime library has no function %s", name);
}

/* Turns the address in `value` into a handle. `tag` is what a legacy runtime needs to free it. */
static int adopt(tf_session *s, tf_value *value, uint64_t data, int64_t tag, tf_error *error) {
  if (!value->handle) return 0;
  tf_object object = {.kind = TF_V_OBJECT,
                      .library = value->handle,
                      .generation = s->forwarder.generation,
                      .data = data,
                      .tag = tag};
  tf_value named;
  if (tf_handles_add(&s->handles, object, &named, error)) return -1;
  value->handle = named.handle | TF_FORWARDED;
  return 0;
}

static const tf_object *find(const tf_session *s, uint64_t handle, tf_error *error) {
  const tf_object *object = tf_handles_find(&s->handles, handle ^ TF_FORWARDED, TF_V_OBJECT, error);
  if (object && object->generation == s->forwarder.generation) return object;
  tf_fail(error, "this handle was freed, or lost when TVM's runtime library died");
  return NULL;
}

/* Leaves the tag and the address in `answer`. */
static int load(tf_session *s, tf_span name, tf_error *error) {
  static unsigned long long loads;
  char path[PATH_MAX], linked[PATH_MAX];
  if (tf_folder_path(&s->folder, name, path, error)) return -1;
  snprintf(linked, sizeof linked, "%s/.linked-%llu.so", s->folder.path, ++loads);
  tf_value paths[] = {tf_string(path), tf_string(linked), tf_string("")}, ignored;
  if (tf_worker_ask(&s->forwarder, TF_JOB_LINK, paths, 2, START_LIMIT, &ignored, error)) return -1;
  uint64_t loader;
  int count = global(s, "ffi.ModuleLoadFromFile", &loader, error) ? 2 : 1;
  int failed =
      count == 2 && (!s->forwarder.pid || global(s, "runtime.ModuleLoadFromFile", &loader, error));
  failed = failed || call(s, loader, paths + 1, count, error) < 0;
  unlink(linked);
  return failed ? -1 : 0;
}

int tf_forward_load(tf_session *s, tf_span name, tf_value *module, tf_error *error) {
  if (!tf_runtime_path()) {
    return tf_fail(error, "the module holds GPU code or a whole model, which " TF_FIX_NO_RUNTIME);
  }
  if (start(s, error) || load(s, name, error)) return -1;
  *module = tf_handle(TF_V_MODULE, answer[1].handle);
  return adopt(s, module, 0, answer[0].integer, error);
}

/* An executor may be given a module that we loaded; the runtime then loads its file again. */
static int translate_module(tf_session *s, tf_value *value, tf_error *error) {
  const tf_object *own = tf_handles_find(&s->handles, value->handle, TF_V_MODULE, error);
  if (!own) return -1;
  if (own->data != tf_folder_stamp(&s->folder, tf_string(own->name).span)) {
    return tf_fail(error, "TVM's runtime must read %s, which has changed; load it again",
                   own->name);
  }
  if (load(s, tf_string(own->name).span, error)) return -1;
  value->handle = answer[1].handle;
  return 0;
}

static int translate_tensor(tf_session *s, tf_tensor *tensor, tf_error *error) {
  if (!tensor->data) return 0;
  if (tensor->data & TF_FORWARDED) {
    const tf_object *object = find(s, tensor->data, error);
    if (object) tensor->data = object->data;
    return object ? 0 : -1;
  }
  uint64_t bytes;
  const tf_array *array = tf_arena_find_all(&s->arena, tensor, &bytes, error);
  if (!array) return -1;
  if (array->offset + array->bytes > s->runtime.window_bytes) {
    return tf_fail(error, "the session has made too many arrays for TVM's runtime; open a new one");
  }
  s->arena.version++;
  tensor->data += s->runtime.window;
  return 0;
}

static int is_handle(const tf_value *value) {
  return value->kind == TF_V_POINTER || value->kind >= TF_V_MODULE;
}

static int translate(tf_session *s, tf_value *args, int count, tf_error *error) {
  for (tf_value *value = args; value < args + count; value++) {
    if (value->kind == TF_V_TENSOR && translate_tensor(s, &value->tensor, error)) return -1;
    if (!is_handle(value) || !value->handle) continue;
    if (value->kind == TF_V_MODULE && !(value->handle & TF_FORWARDED)) {
      if (translate_module(s, value, error)) return -1;
      continue;
    }
    const tf_object *object = find(s, value->handle, error);
    if (!object) return -1;
    value->handle = object->library;
  }
  return 0;
}

static int has_forwarded(const tf_value *args, int count) {
  for (const tf_value *value = args; value < args + count; value++) {
    if (value->kind == TF_V_TENSOR && value->tensor.data & TF_FORWARDED) return 1;
    if (is_handle(value) && value->handle & TF_FORWARDED) return 1;
  }
  return 0;
}

static int reply(tf_session *s, const tf_value *values, int count) {
  tf_buffer_clear(&s->reply);
  tf_encode(&s->reply, s->dialect ? s->dialect : TF_FFI, values, count);
  return tf_link_send(&s->link, TF_RETURN, tf_contents(&s->reply), NOTHING);
}

static int starts_with(tf_span name, const char *prefix) {
  return name.size >= strlen(prefix) && !memcmp(name.data, prefix, strlen(prefix));
}

/* Clients probe for optional functions, so only the executors' absence is an error. */
static int is_executor(tf_span name) {
  static const char *const PREFIXES[] = {"tvm.graph_executor", "tvm.aot_executor", "vm.builtin.",
                                         "runtime._VirtualMachine", "runtime.Load_Executable"};
  for (size_t i = 0; i < sizeof PREFIXES / sizeof *PREFIXES; i++) {
    if (starts_with(name, PREFIXES[i])) return 1;
  }
  return 0;
}

int tf_forwards_request(tf_code code, const tf_value *args, int count) {
  if (code == TF_GET_GLOBAL) {
    tf_span name = args[0].span;
    int is_ours = tf_builtin_handle(name) || starts_with(name, "tvm.rpc.server.") ||
                  starts_with(name, "tunefleet.");
    return !is_ours && (tf_runtime_path() || is_executor(name));
  }
  if (has_forwarded(args, count)) return 1;
  if (!tf_runtime_path() || code == TF_FREE_HANDLE) return 0;
  int type = args[0].kind == TF_V_TENSOR ? args[0].tensor.place.type : args[0].place.type;
  return type != TF_CPU && type != TF_EXT_DEV;
}

/* Freeing what died with the runtime is no error: clients do it in destructors. */
static int release(tf_session *s, tf_code code, tf_value *args, int count, tf_error *error) {
  tf_value *freed = &args[code != TF_FREE_HANDLE], none = tf_none();
  const tf_object *object = find(s, freed->handle, error);
  tf_handles_free(&s->handles, freed->handle ^ TF_FORWARDED);
  if (!object) return reply(s, &none, 1);
  *freed = tf_handle(TF_V_POINTER, object->library);
  if (code == TF_FREE_HANDLE) {
    args[1] = tf_int(object->tag);
    count = s->runtime.dialect == TF_LEGACY ? 2 : 1;
  }
  return request(s, code, args, count, error) < 0 ? -1 : reply(s, &none, 1);
}

int tf_forward_request(tf_session *s, tf_code code, tf_value *args, int count, tf_error *error) {
  if (code == TF_FREE_HANDLE || code == TF_FREE_DATA || code == TF_FREE_STREAM) {
    return release(s, code, args, count, error);
  }
  if (!tf_runtime_path()) {
    if (code != TF_GET_GLOBAL) return tf_fail(error, "no such handle");
    return tf_fail(error, "%.*s " TF_FIX_NO_RUNTIME, (int)args[0].span.size, args[0].span.data);
  }
  if (start(s, error) || translate(s, args, count, error)) return -1;
  if (request(s, code, args, count, error) < 0) return -1;
  if (code == TF_SET_DEVICE) return reply(s, args, 1); /* The dialect may still be unknown. */
  if (answer[0].kind == TF_V_POINTER &&
      adopt(s, answer, answer[0].handle, LEGACY_FUNCTION, error)) {
    return -1;
  }
  return reply(s, answer, 1);
}

int tf_forwards_call(uint64_t function, const tf_value *args, int count) {
  return function & TF_FORWARDED || (tf_builtin_of(function) && has_forwarded(args, count));
}

static int reply_with_result(tf_session *s, int count, tf_error *error) {
  int64_t tag = answer[0].integer;
  int is_same_dialect = s->dialect == s->runtime.dialect;
  if (count == 3) { /* A tensor, and the handle that owns it. One handle of ours stands for both. */
    if (adopt(s, &answer[2], answer[1].tensor.data, tag, error)) return -1;
    answer[1].tensor.data = answer[2].handle;
    if (!is_same_dialect)
      answer[0].integer = s->dialect == TF_FFI ? FFI_TENSOR_RESULT : LEGACY_TENSOR_RESULT;
    return reply(s, answer, 3);
  }
  if (answer[1].kind == TF_V_POINTER) {
    if (adopt(s, &answer[1], answer[1].handle, tag, error)) return -1;
    if (is_same_dialect) return reply(s, answer, 2);
    answer[1].kind = tf_result_kind(s->runtime.dialect, tag);
  }
  tf_buffer_clear(&s->reply);
  tf_span tail = tf_encode_result(&s->reply, s->dialect, &answer[1]);
  return tf_link_send(&s->link, TF_RETURN, tf_contents(&s->reply), tail);
}

int tf_forward_call(tf_session *s, uint64_t function, tf_value *args, int count, tf_error *error) {
  const tf_builtin *builtin = tf_builtin_of(function);
  const tf_object *object = builtin ? NULL : find(s, function, error);
  if (!builtin && !object) return -1;
  uint64_t address = object ? object->library : 0;
  if (translate(s, args, count, error)) return -1;
  if (builtin && global(s, builtin->name, &address, error)) return -1;
  count = call(s, address, args, count, error);
  return count < 0 ? -1 : reply_with_result(s, count, error);
}

int tf_forward_copy(tf_session *s, tf_code code, tf_tensor tensor, uint64_t bytes, tf_span data,
                    tf_error *error) {
  if (translate_tensor(s, &tensor, error)) return -1;
  begin(code);
  tf_write_tensor(&packet, &tensor);
  tf_buffer_add(&packet, &bytes, 8);
  tf_buffer_add(&packet, data.data, data.size);
  if (exchange(s, error) < 0) return -1;
  if (code == TF_COPY_TO) return reply(s, answer, 1);
  return tf_link_send(&s->link, TF_COPY_ACK, answer[0].span, NOTHING);
}
