"""The wire, the token and the checks of a trial, as the server has them."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals, PyErr_SetFromErrno
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from core_c cimport *

from collections import namedtuple

from tunefleet.errors import UsageError


cdef tf_span span_of(const uint8_t[::1] data) noexcept:
    cdef tf_span span
    span.size = data.shape[0]
    span.data = &data[0] if span.size else NULL
    return span


cdef str text_of(const char *text):
    return text.decode(errors="replace")


include "core_codec.pxi"
include "core_link.pxi"
include "core_trial.pxi"


def load_token(bytes path, bint create):
    cdef tf_token token
    cdef tf_error error
    cdef const char *name = NULL
    if path is not None:
        name = path
    if tf_token_load(&token, name, create, &error):
        raise UsageError(text_of(error.text))
    return text_of(token.secret), text_of(token.source)


def prove(bytes secret, bytes role, bytes first, bytes second):
    cdef char proof[TF_HEX_SIZE]
    tf_prove(secret, role, first, second, proof)
    return text_of(proof)


def memory_file(bytes label):
    cdef int fd = tf_memory_file(label)
    if fd < 0:
        PyErr_SetFromErrno(OSError)
    return fd
