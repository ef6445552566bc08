cdef class Stream:
    """Instructions and what they address. With no `uops`, micro-ops are loaded from the data."""

    cdef vta_stream stream
    cdef const uint8_t[::1] words, uops, data
    cdef vta_region *regions

    def __cinit__(self, words, uops, data, uint64_t size, list regions):
        self.words = words
        self.stream.words = <const vta_word *>start_of(self.words)
        self.stream.count = count_words(self.words)
        self.stream.data.size = size
        if data is not None:
            self.data = data
            self.stream.data = vta_dram(start_of(self.data), self.data.shape[0], NULL, 0)
        if regions is not None:
            self.regions = <vta_region *>malloc((len(regions) + 1) * sizeof(vta_region))
            if not self.regions:
                raise MemoryError
            for n, (begin, end, writable) in enumerate(regions):
                self.regions[n] = vta_region(begin, end, writable)
            self.stream.data.regions = self.regions
            self.stream.data.region_count = len(regions)
        self.stream.uops = self.stream.data
        if uops is not None:
            self.uops = uops
            self.stream.uops = vta_dram(start_of(self.uops), self.uops.shape[0], NULL, 0)

    def __dealloc__(self):
        free(self.regions)

    def release(self):
        """Lets go of the data, and leaves an empty stream."""
        memset(&self.stream, 0, sizeof(self.stream))
        self.data = None


def backends():
    names = []
    while vta_sim_backend_name(len(names)):
        names.append(vta_sim_backend_name(len(names)).decode())
    return names


cdef class Sim:
    """Not for two threads at once. A stream's data must be writable."""

    cdef vta_sim *sim

    def __cinit__(self, Geometry geometry not None, bytes backend, uint64_t max_steps):
        cdef tf_error error
        cdef const char *name = NULL
        if backend is not None:
            name = backend
        self.sim = vta_sim_new(&geometry.config, name, &error)
        require(self.sim == NULL, &error, UsageError)
        vta_sim_limit_steps(self.sim, max_steps)

    def __dealloc__(self):
        vta_sim_free(self.sim)

    @property
    def backend(self):
        return vta_sim_backend(self.sim).decode()

    def run(self, Stream stream not None):
        cdef vta_counters counters
        cdef tf_error error
        memset(&counters, 0, sizeof(counters))
        with nogil:
            status = vta_sim_run(self.sim, &stream.stream, &counters, &error)
        require(status, &error, StreamError)
        return counters

    def scramble(self, unsigned memories, uint32_t seed):
        vta_sim_scramble(self.sim, memories, seed)


cdef class Checker:
    """Holds the GIL, since it has state."""

    cdef vta_checker *checker

    def __cinit__(self, Geometry geometry not None):
        cdef tf_error error
        self.checker = vta_checker_new(&geometry.config, &error)
        require(self.checker == NULL, &error, MemoryError)

    def __dealloc__(self):
        vta_checker_free(self.checker)

    def run(self, Stream stream not None):
        cdef tf_error error
        cdef const vta_findings *findings = vta_checker_run(self.checker, &stream.stream, &error)
        cdef vta_finding found
        require(findings == NULL, &error, StreamError)
        rows = []
        for n in range(findings.count):
            found = findings.items[n]
            kind = vta_finding_kind_name(found.kind).decode()
            rows.append((kind, found.instruction, found.other, found.text.decode()))
        return rows


def verify(Geometry geometry not None, Stream stream not None):
    cdef tf_error error
    with nogil:
        status = vta_check(&geometry.config, &stream.stream, &error)
    require(status, &error, StreamError)


def model(Geometry geometry not None, packed_timing, const uint8_t[::1] words,
          double[:, ::1] spans):
    cdef vta_timing timing
    cdef tf_error error
    cdef double path[VTA_TERMS]
    cdef size_t count = count_words(words)
    cdef const vta_word *first = <const vta_word *>start_of(words)
    cdef void *times = NULL
    unpack(&timing, sizeof(timing), packed_timing)
    if spans is not None and count:
        if <size_t>spans.shape[0] != count or spans.shape[1] != 2:
            raise UsageError("spans needs two numbers for each instruction")
        times = &spans[0, 0]
    with nogil:
        status = vta_model(&geometry.config, &timing, first, count, path, times, &error)
    require(status, &error, StreamError)
    return path


def survey(Geometry geometry not None, packed_timing, packed_operator,
           const int32_t[:, ::1] schedules, double[::1] cycles, uint64_t[::1] identities):
    cdef vta_timing timing
    cdef vta_operator op
    cdef size_t count = schedules.shape[0]
    cdef const vta_schedule *first = <const vta_schedule *>&schedules[0, 0]
    cdef double *bounds = &cycles[0]
    cdef uint64_t *numbers = &identities[0]
    unpack(&timing, sizeof(timing), packed_timing)
    unpack(&op, sizeof(op), packed_operator)
    if schedules.shape[1] * sizeof(int32_t) != sizeof(vta_schedule):
        raise UsageError("each row must be one schedule")
    if not cycles.shape[0] == identities.shape[0] == schedules.shape[0]:
        raise UsageError("each schedule needs a place for its cycles and for its identity")
    with nogil:
        vta_survey(&geometry.config, &timing, &op, first, count, bounds, numbers)
