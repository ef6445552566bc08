/* TVM's packet bodies, in both dialects. It touches no socket. */
#ifndef TUNEFLEET_RPC_CODEC_H
#define TUNEFLEET_RPC_CODEC_H

#include "base/buffer.h"
#include "rpc/value.h"

/* Legacy is TVM 0.8 to 0.20, and FFI is 0.21 and later. */
typedef enum { TF_UNDECIDED, TF_LEGACY, TF_FFI } tf_dialect;

/* The first four bytes on a connection. The relay's are ours, and the rest TVM's. */
enum {
  TF_SERVER_MAGIC = 0xFF271,
  TF_DUPLICATE_KEY,
  TF_KEY_MISMATCH,
  TF_TRACKER_MAGIC = 0x2F271,
  TF_RELAY_MAGIC = 0x2F27D,
};

typedef enum {
  TF_SHUTDOWN = 1,
  TF_INIT_SERVER,
  TF_CALL,
  TF_RETURN,
  TF_EXCEPTION,
  TF_COPY_FROM,
  TF_COPY_TO,
  TF_COPY_ACK,
  TF_GET_GLOBAL,
  TF_FREE_HANDLE,
  TF_SET_DEVICE,
  TF_GET_ATTRIBUTE,
  TF_ALLOCATE,
  TF_FREE_DATA,
  TF_SYNC,
  TF_COPY_AMONG,
  TF_ALLOCATE_TENSOR,
  TF_CREATE_STREAM,
  TF_FREE_STREAM,
  TF_SET_STREAM,
  TF_GET_STREAM,
} tf_code;

/* A tensor's fields before its shape; `ndim` is the four bytes at TF_TENSOR_NDIM_AT. */
enum { TF_TENSOR_HEAD = 24, TF_TENSOR_NDIM_AT = 16 };

/* Reading past the end gives zeros and sets `failed`, so that callers check once. */
typedef struct {
  tf_span rest;
  int failed;
} tf_reader;

void tf_read(tf_reader *reader, void *out, size_t size);
tf_span tf_read_span(tf_reader *reader);
void tf_read_tensor(tf_reader *reader, tf_tensor *tensor);
void tf_write_tensor(tf_buffer *out, const tf_tensor *tensor);

/* Reads a sequence that ends where the reader does. Returns its length, or -1 if it is malformed.
 * `values` has room for TF_MAX_VALUES; its strings point into the reader's bytes. */
int tf_decode(tf_reader *reader, tf_dialect dialect, tf_value *values);

void tf_encode(tf_buffer *out, tf_dialect dialect, const tf_value *values, int count);

/* A call returns its result's tag, and then the result with any handle as a plain pointer. Bytes
 * are not copied to `out`, but returned, to be sent after it. */
tf_span tf_encode_result(tf_buffer *out, tf_dialect dialect, const tf_value *result);

/* The kind that a result's tag stands for; TF_V_OBJECT if it has no counterpart here. */
tf_kind tf_result_kind(tf_dialect dialect, int64_t tag);

#endif
