MAX_PACKET = TF_MAX_PACKET
SILENCE_LIMIT = TF_SILENCE_LIMIT

# Taking the GIL can cost a whole switch interval, so short waits never do.
cdef double SIGNAL_PERIOD = 0.05

ctypedef struct watch:
    double checked_at
    void *link


cdef int run_handlers(void *link) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as raised:
        (<Link>link).raised = raised
        return -1
    return 0


cdef int interrupted(void *context, tf_error *error) noexcept nogil:
    cdef watch *state = <watch *>context
    cdef double now = tf_now()
    if now - state.checked_at < SIGNAL_PERIOD:
        return 0
    state.checked_at = now
    return tf_fail(error, "a request was interrupted") if run_handlers(state.link) else 0


cdef class Link:
    cdef tf_link link
    cdef watch watch
    cdef object raised

    def __cinit__(self, int fd):
        tf_link_open(&self.link, fd)
        self.watch.link = <void *>self
        self.link.context = &self.watch
        self.link.interrupted = interrupted

    def __dealloc__(self):
        if self.link.context:
            tf_link_close(&self.link)

    cdef int check(self, int failed) except -1:
        if failed:
            raised, self.raised = self.raised, None
            raise ConnectionError(text_of(self.link.error.text)) if raised is None else raised
        return 0

    def configure(self, double silence_limit, bint quick_ack):
        self.link.silence_limit = silence_limit
        self.link.quick_ack = quick_ack

    def limit(self, seconds):
        self.link.deadline = 0 if seconds is None else tf_now() + seconds

    def start_heartbeat(self):
        self.check(tf_link_start_heartbeat(&self.link))

    def longest_stop(self):
        return tf_link_longest_stop(&self.link)

    def fileno(self):
        return self.link.fd

    def send(self, int32_t code, const uint8_t[::1] head, const uint8_t[::1] tail):
        cdef tf_span first = span_of(head), second = span_of(tail)
        cdef int failed
        with nogil:
            self.watch.checked_at = tf_now()
            failed = tf_link_send(&self.link, code, first, second)
        self.check(failed)

    def next(self):
        cdef int32_t code
        cdef uint64_t size
        cdef int failed
        with nogil:
            self.watch.checked_at = tf_now()
            failed = tf_link_next(&self.link, &code, &size)
        self.check(failed)
        return code, size

    cdef int fetch(self, void *out, size_t size) except -1:
        cdef int failed
        with nogil:
            failed = tf_link_read(&self.link, out, size)
        return self.check(failed)

    def read(self, Py_ssize_t size):
        body = PyBytes_FromStringAndSize(NULL, size)
        self.fetch(PyBytes_AS_STRING(body), size)
        return body

    def read_into(self, uint8_t[::1] out):
        self.fetch(<void *>span_of(out).data, out.shape[0])

    def close(self):
        tf_link_close(&self.link)
