# Declarations of csrc/vta.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "vta/stream.h" nogil:
    ctypedef struct tf_error:
        char text[1024]

    ctypedef struct vta_geometry:
        int32_t log_batch, log_block, log_uop_bytes, log_inp_bytes, log_wgt_bytes, log_acc_bytes

    ctypedef struct vta_config:
        uint32_t depth[6]
        uint32_t entry_bytes[6]

    ctypedef struct vta_word:
        pass

    ctypedef struct vta_insn:
        uint32_t opcode, mem_id, sram_base, dram_base, y_size, x_size, x_stride
        uint32_t y_pad0, y_pad1, x_pad0, x_pad1

    ctypedef struct vta_uop:
        uint32_t dst, src, wgt

    ctypedef struct vta_loop:
        uint32_t extent, dst, src, wgt

    ctypedef struct vta_region:
        uint64_t begin, end
        bint writable

    ctypedef struct vta_dram:
        uint8_t *bytes
        uint64_t size
        const vta_region *regions
        size_t region_count

    ctypedef struct vta_stream:
        const vta_word *words
        size_t count
        vta_dram uops
        vta_dram data

    int vta_config_init(vta_config *, const vta_geometry *, tf_error *)
    void vta_disassemble(const vta_config *, const vta_word *, char *, size_t)
    int vta_module(const vta_word *)


cdef extern from "vta/commands.h" nogil:
    enum: VTA_DEFAULT_RUN_BYTES, VTA_MIN_RUN_BYTES

    ctypedef struct vta_commands:
        size_t run_bytes, count, run_first
        uint32_t uop_address

    ctypedef struct vta_kernel:
        uint32_t opcode, reset, alu_op, use_imm
        int32_t imm
        vta_loop outer, inner
        const vta_uop *uops
        uint32_t uop_count
        uint64_t tag

    void vta_commands_init(vta_commands *, const vta_config *)
    void vta_commands_free(vta_commands *)
    int vta_commands_transfer(vta_commands *, const vta_insn *, tf_error *)
    int vta_commands_kernel(vta_commands *, const vta_kernel *, tf_error *)
    int vta_commands_push(vta_commands *, int, int, tf_error *)
    int vta_commands_pop(vta_commands *, int, int, tf_error *)
    int vta_commands_barrier(vta_commands *, tf_error *)
    int vta_commands_sync(vta_commands *, tf_error *)
    vta_stream vta_commands_stream(const vta_commands *, vta_dram)


cdef extern from "vta/sim/sim.h" nogil:
    const uint64_t VTA_DEFAULT_MAX_STEPS

    ctypedef struct vta_sim:
        pass

    ctypedef struct vta_counters:
        uint64_t inp_load_nbytes, wgt_load_nbytes, acc_load_nbytes, uop_load_nbytes
        uint64_t out_store_nbytes, gemm_counter, alu_counter

    const char *vta_sim_backend_name(int)
    vta_sim *vta_sim_new(const vta_config *, const char *, tf_error *)
    void vta_sim_free(vta_sim *)
    const char *vta_sim_backend(const vta_sim *)
    void vta_sim_limit_steps(vta_sim *, uint64_t)
    int vta_sim_run(vta_sim *, const vta_stream *, vta_counters *, tf_error *)
    void vta_sim_scramble(vta_sim *, unsigned, uint32_t)


cdef extern from "vta/check/checker.h" nogil:
    ctypedef enum vta_finding_kind:
        pass

    ctypedef struct vta_finding:
        vta_finding_kind kind
        int64_t instruction, other
        char text[500]

    ctypedef struct vta_findings:
        int count
        vta_finding *items

    ctypedef struct vta_checker:
        pass

    const char *vta_finding_kind_name(vta_finding_kind)
    vta_checker *vta_checker_new(const vta_config *, tf_error *)
    void vta_checker_free(vta_checker *)
    const vta_findings *vta_checker_run(vta_checker *, const vta_stream *, tf_error *)
    int vta_check(const vta_config *, const vta_stream *, tf_error *)


cdef extern from "vta/model.h" nogil:
    enum: VTA_TERMS, VTA_DEVICE_TERMS

    ctypedef struct vta_timing:
        double *cycles

    const vta_timing vta_pynq_timing

    const char *vta_term_name(int)
    int vta_model(const vta_config *, const vta_timing *, const vta_word *, size_t, double *,
                  void *, tf_error *)


cdef extern from "vta/ops/conv.h" nogil:
    ctypedef struct vta_operator:
        pass

    ctypedef struct vta_schedule:
        pass

    ctypedef struct vta_tensors:
        pass

    int vta_lower(vta_commands *, const vta_operator *, const vta_schedule *, const vta_tensors *,
                  tf_error *)
    void vta_survey(const vta_config *, const vta_timing *, const vta_operator *,
                    const vta_schedule *, size_t, double *, uint64_t *)
