from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t


cdef extern from "base/error.h" nogil:
    ctypedef struct tf_error:
        char text[1024]

    int tf_fail(tf_error *error, const char *format, ...)


cdef extern from "base/buffer.h" nogil:
    ctypedef struct tf_buffer:
        uint8_t *data
        size_t size
        int failed

    void tf_buffer_free(tf_buffer *buffer)


cdef extern from "base/system.h" nogil:
    int tf_memory_file(const char *label)


cdef extern from "rpc/value.h" nogil:
    enum:
        TF_MAX_DIMENSIONS
        TF_MAX_VALUES

    ctypedef struct tf_dtype:
        uint8_t code, bits
        uint16_t lanes

    ctypedef struct tf_place:
        int32_t type, id

    ctypedef struct tf_tensor:
        uint64_t data
        tf_place place
        int32_t ndim
        tf_dtype dtype
        int64_t shape[TF_MAX_DIMENSIONS]
        uint64_t byte_offset

    ctypedef struct tf_span:
        const uint8_t *data
        size_t size

    ctypedef enum tf_kind:
        TF_V_NONE
        TF_V_INT
        TF_V_BOOL
        TF_V_FLOAT
        TF_V_POINTER
        TF_V_DTYPE
        TF_V_PLACE
        TF_V_TENSOR
        TF_V_STRING
        TF_V_BYTES
        TF_V_MODULE
        TF_V_FUNCTION
        TF_V_OBJECT

    ctypedef struct tf_value:
        tf_kind kind
        int64_t integer
        double real
        uint64_t handle
        tf_dtype dtype
        tf_place place
        tf_tensor tensor
        tf_span span


cdef extern from "rpc/codec.h" nogil:
    enum:
        TF_SERVER_MAGIC
        TF_DUPLICATE_KEY
        TF_KEY_MISMATCH
        TF_TRACKER_MAGIC
        TF_RELAY_MAGIC

    ctypedef enum tf_dialect:
        TF_LEGACY
        TF_FFI

    ctypedef struct tf_reader:
        tf_span rest
        int failed

    void tf_write_tensor(tf_buffer *out, const tf_tensor *tensor)
    int tf_decode(tf_reader *reader, tf_dialect dialect, tf_value *values)
    void tf_encode(tf_buffer *out, tf_dialect dialect, const tf_value *values, int count)
    tf_kind tf_result_kind(tf_dialect dialect, int64_t tag)


cdef extern from "rpc/link.h" nogil:
    const uint64_t TF_MAX_PACKET
    const double TF_SILENCE_LIMIT

    ctypedef struct tf_link:
        int fd
        tf_error error
        double silence_limit, deadline
        int quick_ack
        int (*interrupted)(void *context, tf_error *error) noexcept nogil
        void *context

    void tf_link_open(tf_link *link, int fd)
    int tf_link_start_heartbeat(tf_link *link)
    int tf_link_send(tf_link *link, int32_t code, tf_span head, tf_span tail)
    int tf_link_next(tf_link *link, int32_t *code, uint64_t *size)
    int tf_link_read(tf_link *link, void *out, uint64_t size)
    double tf_link_longest_stop(tf_link *link)
    void tf_link_close(tf_link *link)


cdef extern from "rpc/auth.h" nogil:
    enum:
        TF_HEX_SIZE

    ctypedef struct tf_token:
        char secret[1]
        char source[1]

    int tf_token_load(tf_token *token, const char *path, int create, tf_error *error)
    void tf_prove(const char *secret, const char *role, const char *first, const char *second,
                  char *hex)


cdef extern from "timing/clock.h" nogil:
    double tf_now()


cdef extern from "timing/rule.h" nogil:
    int tf_is_hopeless(double fastest, int calls_seen, double best)
    int tf_is_precise(const double *samples, int count, double spent, double best)


cdef extern from "trial/fill.h" nogil:
    void tf_fill(void *data, size_t bytes, tf_dtype dtype, uint64_t seed, int positive)


cdef extern from "trial/compare.h" nogil:
    ctypedef struct tf_check:
        const void *expected
        double rtol, atol

    void tf_poison(void *data, size_t bytes, tf_dtype dtype, const tf_check *check)
    int tf_compare(const void *data, size_t bytes, const tf_tensor *tensor, const tf_check *check,
                   tf_error *error)
