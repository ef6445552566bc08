"""VTA's C core. Structs of plain numbers arrive as buffers, packed in their C order."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from vta_c cimport *

import operator

from tunefleet.errors import InvalidConfig, StreamError, UsageError

DEFAULT_RUN_BYTES = VTA_DEFAULT_RUN_BYTES
MIN_RUN_BYTES = VTA_MIN_RUN_BYTES
DEFAULT_MAX_STEPS = VTA_DEFAULT_MAX_STEPS
DEVICE_TERMS = VTA_DEVICE_TERMS
TERMS = tuple([vta_term_name(n).decode() for n in range(VTA_TERMS)])
PYNQ_CYCLES = tuple([vta_pynq_timing.cycles[n] for n in range(VTA_TERMS)])


cdef int require(int status, tf_error *error, kind) except -1:
    if status:
        raise kind(error.text.decode(errors="replace"))
    return 0


cdef uint32_t unsigned_field(name, value) except? 0:
    try:
        return operator.index(value)
    except (OverflowError, TypeError):
        raise UsageError(f"{name} is {value!r}; it must be a whole number from 0 to 2^32 - 1")


cdef int unpack(void *to, size_t size, const uint8_t[::1] packed) except -1:
    if <size_t>packed.shape[0] != size:
        raise UsageError(f"a packed struct has {packed.shape[0]} bytes and needs {size}")
    memcpy(to, &packed[0], size)
    return 0


cdef uint8_t *start_of(const uint8_t[::1] data):
    return <uint8_t *>&data[0] if data.shape[0] else NULL


cdef size_t count_words(const uint8_t[::1] words) except? 0:
    if words.shape[0] % sizeof(vta_word):
        raise StreamError(f"instructions are 16 bytes each, and the stream has {words.shape[0]}")
    return words.shape[0] // sizeof(vta_word)


cdef class Geometry:
    cdef vta_config config

    def __cinit__(self, const uint8_t[::1] packed):
        cdef vta_geometry geometry
        cdef tf_error error
        unpack(&geometry, sizeof(geometry), packed)
        require(vta_config_init(&self.config, &geometry, &error), &error, UsageError)

    @property
    def depth(self):
        return tuple(self.config.depth)

    @property
    def entry_bytes(self):
        return tuple(self.config.entry_bytes)

    def disassemble(self, const uint8_t[::1] words):
        cdef char text[400]
        cdef const vta_word *word = <const vta_word *>start_of(words)
        cdef size_t n
        lines = []
        for n in range(count_words(words)):
            vta_disassemble(&self.config, word + n, text, sizeof(text))
            lines.append((vta_module(word + n), text.decode()))
        return lines


include "vta_commands.pxi"
include "vta_streams.pxi"
