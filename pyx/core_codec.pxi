SERVER_MAGIC, DUPLICATE_KEY, KEY_MISMATCH = TF_SERVER_MAGIC, TF_DUPLICATE_KEY, TF_KEY_MISMATCH
TRACKER_MAGIC, RELAY_MAGIC = TF_TRACKER_MAGIC, TF_RELAY_MAGIC
LEGACY, FFI = TF_LEGACY, TF_FFI
POINTER, MODULE, FUNCTION, OBJECT = TF_V_POINTER, TF_V_MODULE, TF_V_FUNCTION, TF_V_OBJECT

DType = namedtuple("DType", "code bits lanes")
Place = namedtuple("Place", "type id")
Layout = namedtuple("Layout", "data place dtype shape byte_offset")
Handle = namedtuple("Handle", "kind value")


cdef int set_dtype(tf_dtype *out, dtype) except -1:
    out.code, out.bits, out.lanes = dtype
    return 0


cdef int set_tensor(tf_tensor *out, layout) except -1:
    out.data, place, dtype, shape, out.byte_offset = layout
    out.place.type, out.place.id = place
    if len(shape) > TF_MAX_DIMENSIONS:
        raise UsageError(f"an array has up to {TF_MAX_DIMENSIONS} dimensions")
    out.ndim = len(shape)
    for at in range(out.ndim):
        out.shape[at] = shape[at]
    return set_dtype(&out.dtype, dtype)


cdef int set_value(tf_value *out, value) except -1:
    """A string or bytes is borrowed from `value`. Returns 1 for a type that the wire lacks."""
    cdef Py_ssize_t size
    if value is None:
        out.kind = TF_V_NONE
    elif isinstance(value, int):
        out.kind = TF_V_INT
        try:
            if value < 0:
                out.integer = value
            else:
                out.handle = value
        except OverflowError:
            raise UsageError(f"{value} does not fit the wire's 64 bits") from None
    elif isinstance(value, float):
        out.kind = TF_V_FLOAT
        out.real = value
    elif isinstance(value, str):
        out.kind = TF_V_STRING
        out.span.data = <const uint8_t *>PyUnicode_AsUTF8AndSize(value, &size)
        out.span.size = size
    elif isinstance(value, (bytes, bytearray, memoryview)):
        out.kind = TF_V_BYTES
        out.span = span_of(value)
    elif isinstance(value, Handle):
        out.kind, out.handle = value
    elif isinstance(value, Layout):
        out.kind = TF_V_TENSOR
        set_tensor(&out.tensor, value)
    elif isinstance(value, Place):
        out.kind = TF_V_PLACE
        out.place.type, out.place.id = value
    elif isinstance(value, DType):
        out.kind = TF_V_DTYPE
        set_dtype(&out.dtype, value)
    else:
        return 1
    return 0


cdef get_value(const tf_value *value):
    cdef const tf_tensor *tensor = &value.tensor
    if value.kind == TF_V_NONE:
        return None
    if value.kind == TF_V_INT:
        return value.integer
    if value.kind == TF_V_BOOL:
        return value.integer != 0
    if value.kind == TF_V_FLOAT:
        return value.real
    if value.kind == TF_V_STRING or value.kind == TF_V_BYTES:
        data = PyBytes_FromStringAndSize(<const char *>value.span.data, value.span.size)
        return data if value.kind == TF_V_BYTES else data.decode(errors="replace")
    if value.kind == TF_V_DTYPE:
        return DType(value.dtype.code, value.dtype.bits, value.dtype.lanes)
    if value.kind == TF_V_PLACE:
        return Place(value.place.type, value.place.id)
    if value.kind == TF_V_TENSOR:
        return Layout(
            tensor.data,
            Place(tensor.place.type, tensor.place.id),
            DType(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes),
            tuple([tensor.shape[at] for at in range(tensor.ndim)]),
            tensor.byte_offset,
        )
    return Handle(<int>value.kind, value.handle)


cdef bytes take_bytes(tf_buffer *buffer):
    try:
        if buffer.failed:
            raise MemoryError
        return PyBytes_FromStringAndSize(<const char *>buffer.data, buffer.size)
    finally:
        tf_buffer_free(buffer)


cdef tf_dialect dialect_of(int dialect) noexcept:
    return TF_LEGACY if dialect == TF_LEGACY else TF_FFI


def encode(int dialect, values, convert=None):
    cdef tf_value converted[TF_MAX_VALUES]
    cdef tf_buffer out
    cdef list kept = list(values)
    if len(kept) > TF_MAX_VALUES:
        raise UsageError(f"a call takes up to {TF_MAX_VALUES} arguments")
    for at in range(len(kept)):
        if set_value(&converted[at], kept[at]):
            kept[at] = kept[at] if convert is None else convert(kept[at])
            if set_value(&converted[at], kept[at]):
                raise UsageError(f"a {type(kept[at]).__name__} cannot be sent to a server")
    memset(&out, 0, sizeof(out))
    tf_encode(&out, dialect_of(dialect), converted, len(kept))
    return take_bytes(&out)


def encode_layout(layout):
    cdef tf_tensor tensor
    cdef tf_buffer out
    set_tensor(&tensor, layout)
    memset(&out, 0, sizeof(out))
    tf_write_tensor(&out, &tensor)
    return take_bytes(&out)


def decode(int dialect, const uint8_t[::1] body):
    cdef tf_value values[TF_MAX_VALUES]
    cdef tf_reader reader
    reader.rest, reader.failed = span_of(body), 0
    cdef int count = tf_decode(&reader, dialect_of(dialect), values)
    return None if count < 0 else [get_value(&values[at]) for at in range(count)]


def result_kind(int dialect, tag):
    return tf_result_kind(dialect_of(dialect), tag)
