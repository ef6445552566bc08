#include "rpc/codec.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");

static const int32_t TAGS[][TF_V_OBJECT + 1] = {
    [TF_LEGACY] = {4, 0, 15, 2, 3, 5, 6, 7, 11, 12, 9, 10, 8},
    [TF_FFI] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 73, 68, 115},
};
enum { LEGACY_UNSIGNED = 1, LEGACY_OBJECT_INDEX = 9 };
enum { SHORT_STRING = 11, SHORT_BYTES = 12, BOXED_STRING = 65, BOXED_BYTES = 66 };

static tf_span take(tf_reader *reader, uint64_t size) {
  if (reader->failed || size > reader->rest.size) {
    reader->failed = 1;
    return (tf_span){0};
  }
  tf_span taken = {reader->rest.data, (size_t)size};
  if (size) reader->rest = (tf_span){taken.data + size, reader->rest.size - taken.size};
  return taken;
}

void tf_read(tf_reader *reader, void *out, size_t size) {
  tf_span taken = take(reader, size);
  if (taken.size) {
    memcpy(out, taken.data, size);
  } else {
    memset(out, 0, size);
  }
}

tf_span tf_read_span(tf_reader *reader) {
  uint64_t size;
  tf_read(reader, &size, 8);
  return take(reader, size);
}

void tf_read_tensor(tf_reader *reader, tf_tensor *tensor) {
  tf_read(reader, &tensor->data, 8);
  tf_read(reader, &tensor->place, 8);
  tf_read(reader, &tensor->ndim, 4);
  tf_read(reader, &tensor->dtype, 4);
  if (tensor->ndim < 0 || tensor->ndim > TF_MAX_DIMENSIONS) {
    reader->failed = 1;
    tensor->ndim = 0;
  }
  tf_read(reader, tensor->shape, 8 * (size_t)tensor->ndim);
  tf_read(reader, &tensor->byte_offset, 8);
}

void tf_write_tensor(tf_buffer *out, const tf_tensor *tensor) {
  tf_buffer_add(out, &tensor->data, 8);
  tf_buffer_add(out, &tensor->place, 8);
  tf_buffer_add(out, &tensor->ndim, 4);
  tf_buffer_add(out, &tensor->dtype, 4);
  tf_buffer_add(out, tensor->shape, 8 * (size_t)tensor->ndim);
  tf_buffer_add(out, &tensor->byte_offset, 8);
}

static int is_boxed(tf_dialect dialect, int64_t tag) {
  return dialect == TF_FFI &&
         (tag == SHORT_STRING || tag == SHORT_BYTES || tag == BOXED_STRING || tag == BOXED_BYTES);
}

static int kind_of(tf_dialect dialect, int64_t tag) {
  if (is_boxed(dialect, tag)) {
    return tag == SHORT_STRING || tag == BOXED_STRING ? TF_V_STRING : TF_V_BYTES;
  }
  if (dialect == TF_LEGACY && tag == LEGACY_UNSIGNED) return TF_V_INT;
  for (int kind = 0; kind <= TF_V_OBJECT; kind++) {
    if (TAGS[dialect][kind] == tag) return kind;
  }
  return -1;
}

static void read_value(tf_reader *reader, tf_dialect dialect, int32_t tag, tf_value *value) {
  int kind = kind_of(dialect, tag);
  if (kind < 0) reader->failed = 1;
  value->kind = kind < 0 ? TF_V_NONE : (tf_kind)kind;
  value->handle = 0;
  if (kind == TF_V_OBJECT || is_boxed(dialect, tag)) take(reader, 4);
  if (kind == TF_V_TENSOR) {
    tf_read_tensor(reader, &value->tensor);
  } else if (kind == TF_V_STRING || kind == TF_V_BYTES) {
    value->span = tf_read_span(reader);
  } else if (value->kind != TF_V_NONE) {
    tf_read(reader, &value->handle, 8);
  }
}

int tf_decode(tf_reader *reader, tf_dialect dialect, tf_value *values) {
  int32_t count;
  tf_read(reader, &count, 4);
  if (count < 0 || count > TF_MAX_VALUES || dialect == TF_UNDECIDED) return -1;
  tf_reader legacy_tags = {.rest = take(reader, dialect == TF_LEGACY ? 4 * (uint64_t)count : 0)};
  for (int i = 0; i < count && !reader->failed; i++) {
    int32_t tag;
    tf_read(dialect == TF_LEGACY ? &legacy_tags : reader, &tag, 4);
    read_value(reader, dialect, tag, &values[i]);
  }
  return reader->failed || reader->rest.size ? -1 : count;
}

static void write_value(tf_buffer *out, tf_dialect dialect, const tf_value *value) {
  if (value->kind == TF_V_OBJECT) {
    int32_t index = dialect == TF_LEGACY ? LEGACY_OBJECT_INDEX : TAGS[TF_FFI][TF_V_OBJECT];
    tf_buffer_add(out, &index, 4);
  }
  if (value->kind == TF_V_TENSOR) {
    tf_write_tensor(out, &value->tensor);
  } else if (value->kind == TF_V_STRING || value->kind == TF_V_BYTES) {
    uint64_t size = value->span.size;
    tf_buffer_add(out, &size, 8);
    tf_buffer_add(out, value->span.data, value->span.size);
  } else if (value->kind == TF_V_DTYPE) {
    tf_buffer_add(out, &value->dtype, 4);
    tf_buffer_add(out, "\0\0\0", 4);
  } else if (value->kind != TF_V_NONE) {
    tf_buffer_add(out, &value->handle, 8);
  }
}

void tf_encode(tf_buffer *out, tf_dialect dialect, const tf_value *values, int count) {
  tf_buffer_add(out, &(int32_t){count}, 4);
  for (int i = 0; dialect == TF_LEGACY && i < count; i++) {
    tf_buffer_add(out, &TAGS[dialect][values[i].kind], 4);
  }
  for (int i = 0; i < count; i++) {
    if (dialect != TF_LEGACY) tf_buffer_add(out, &TAGS[dialect][values[i].kind], 4);
    write_value(out, dialect, &values[i]);
  }
}

tf_span tf_encode_result(tf_buffer *out, tf_dialect dialect, const tf_value *result) {
  tf_value pair[2] = {tf_int(TAGS[dialect][result->kind]), *result};
  if (dialect == TF_FFI && result->kind == TF_V_STRING) pair[0].integer = BOXED_STRING;
  if (dialect == TF_FFI && result->kind == TF_V_BYTES) pair[0].integer = BOXED_BYTES;
  if (result->kind >= TF_V_MODULE) pair[1].kind = TF_V_POINTER;
  tf_span tail = result->kind == TF_V_BYTES ? result->span : (tf_span){0};
  if (tail.size) pair[1].span.size = 0;
  tf_encode(out, dialect, pair, 2);
  if (tail.size && !out->failed) memcpy(out->data + out->size - 8, &(uint64_t){tail.size}, 8);
  return tail;
}

tf_kind tf_result_kind(tf_dialect dialect, int64_t tag) {
  int kind = kind_of(dialect, tag);
  return kind < 0 ? TF_V_OBJECT : (tf_kind)kind;
}
