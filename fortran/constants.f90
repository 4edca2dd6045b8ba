! These are the constants of the C headers, under the same names. The headers describe each.
module interlace_constants
    implicit none

    enum, bind(c) ! il_status
        enumerator :: IL_OK = 0, IL_ERR_ARGUMENT, IL_ERR_NO_DEVICE, IL_ERR_MEMORY, IL_ERR_DEVICE
        enumerator :: IL_ERR_CALLBACK, IL_ERR_CANCELLED, IL_ERR_TIMEOUT, IL_ERR_BUSY, IL_ERR_SYSTEM
        enumerator :: IL_ERR_MPI, IL_ERR_MISMATCH
    end enum

    enum, bind(c) ! il_memory
        enumerator :: IL_MEMORY_PAGEABLE = 0, IL_MEMORY_PINNED, IL_MEMORY_MANAGED, IL_MEMORY_DEVICE
    end enum

    enum, bind(c) ! il_type
        enumerator :: IL_DEFAULT_TYPE = 0, IL_BOOL, IL_I8, IL_U8, IL_I16, IL_U16, IL_I32, IL_U32
        enumerator :: IL_I64, IL_U64, IL_F16, IL_BF16, IL_F32, IL_F64, IL_C64, IL_C128
    end enum

    enum, bind(c) ! il_op
        enumerator :: IL_SUM = 0, IL_PROD, IL_MIN, IL_MAX, IL_AND, IL_OR, IL_XOR, IL_LOGSUMEXP
    end enum

    enum, bind(c) ! il_halo_strategy
        enumerator :: IL_HALO_AUTO = 0, IL_HALO_PER_MESSAGE, IL_HALO_FUSED, IL_HALO_NOTIFIED
    end enum

    enum, bind(c) ! il_halo_transport
        enumerator :: IL_HALO_AUTO_TRANSPORT = 0, IL_HALO_HOST_MPI, IL_HALO_DEVICE_MPI
        enumerator :: IL_HALO_NODE, IL_HALO_PEER
    end enum

    integer, parameter :: IL_HALO_MAX_FIELDS = 64
    integer, parameter :: IL_HALO_STRATEGY_ROOM = 8, IL_HALO_TRANSPORT_ROOM = 8
    double precision, parameter :: IL_DEFAULT_TIMEOUT_SECONDS = 600
end module
