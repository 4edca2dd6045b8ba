! Each of these types has the layout of the C struct of the same name, with `c_` for `il_` in those
! that programs do not see. tests/commands/test_fortran.py compares them field by field.
module interlace_structs
    use, intrinsic :: iso_c_binding
    use interlace_constants
    implicit none

    type, bind(c) :: c_device_options
        integer(c_size_t) :: size = 0, threads = 0
    end type

    type, bind(c) :: c_copy_options
        integer(c_size_t) :: size = 0
        type(c_ptr) :: stream = c_null_ptr
        integer(c_size_t) :: pinned_budget = 0
        real(c_double) :: timeout_seconds = 0
    end type

    type, bind(c) :: c_copy_piece
        integer(c_size_t) :: size = 0
        type(c_ptr) :: to = c_null_ptr, from = c_null_ptr
        integer(c_size_t) :: bytes = 0
        type(c_ptr) :: to_file = c_null_ptr, from_file = c_null_ptr
        integer(c_size_t) :: file_offset = 0, row_bytes = 0, file_pitch = 0
    end type

    type, bind(c) :: c_copy_many_options
        integer(c_size_t) :: size = 0
        type(c_ptr) :: stream = c_null_ptr
        integer(c_size_t) :: pinned_budget = 0
        real(c_double) :: timeout_seconds = 0
        type(c_funptr) :: progress = c_null_funptr
        type(c_ptr) :: user = c_null_ptr
        integer(c_int) :: sync_files = 0, reserved = 0
    end type

    type, bind(c) :: c_scanner_options
        integer(c_size_t) :: size = 0, device_budget = 0, pinned_budget = 0
        real(c_double) :: timeout_seconds = 0
        integer(c_int) :: may_use_cpu = 0, reserved = 0
    end type

    type, bind(c) :: c_scan_options
        integer(c_size_t) :: size = 0
        type(c_ptr) :: stream = c_null_ptr, initial = c_null_ptr, total = c_null_ptr
        type(c_ptr) :: carry = c_null_ptr
        integer(c_int) :: op = IL_SUM, out_type = IL_DEFAULT_TYPE, accumulator = IL_DEFAULT_TYPE
        integer(c_int) :: exclusive = 0, reverse = 0, on_device = 0
        type(c_ptr) :: length = c_null_ptr
    end type

    type, bind(c) :: c_shape
        integer(c_size_t) :: size = 0, axes = 0
        type(c_ptr) :: lengths = c_null_ptr
        integer(c_ptrdiff_t) :: axis = 0
        type(c_ptr) :: in_strides = c_null_ptr, out_strides = c_null_ptr
        type(c_ptr) :: factor_strides = c_null_ptr
    end type

    ! A carry holds the state of a scan that is done in pieces. il_carry() is a new one.
    type, bind(c) :: il_carry
        integer(c_int64_t) :: count = 0
        integer(c_int64_t) :: opaque(519) = 0
    end type

    integer(c_size_t), parameter :: IL_GHOSTS_BY_AXIS = huge(0_c_size_t)

    type, bind(c) :: c_ghosts
        integer(c_size_t) :: form = 0, widths(3) = 0
    end type

    type, bind(c) :: c_halo_options
        integer(c_size_t) :: size = 0, cells(3) = 0
        type(c_ghosts) :: ghosts = c_ghosts()
        integer(c_size_t) :: piece_bytes = 0, blocks = 0
        real(c_double) :: timeout_seconds = 0
        integer(c_int) :: strategy = IL_HALO_AUTO, corners = 0, self_through_mpi = 0
        integer(c_int) :: start_at_once = 0, progress_thread = 0, reserved = 0
        integer(c_int) :: transport = IL_HALO_AUTO_TRANSPORT, reversible = 0
    end type

    type, bind(c) :: c_field
        integer(c_size_t) :: size = 0, element_bytes = 0, row_pitch = 0, plane_pitch = 0
        integer(c_int) :: type = IL_DEFAULT_TYPE, reserved = 0
    end type

    type, bind(c) :: c_neighbour
        integer(c_size_t) :: size = 0
        type(c_ptr) :: send = c_null_ptr
        integer(c_size_t) :: send_count = 0
        type(c_ptr) :: receive = c_null_ptr
        integer(c_size_t) :: receive_count = 0
        integer(c_int) :: rank = 0, reserved = 0
    end type

    ! The arrays begin at 0, so that the constants index them as they do in C.
    type, bind(c) :: il_halo_plan
        integer(c_size_t) :: size = 0, messages = 0, pieces = 0, sent_bytes = 0, received_bytes = 0
        integer(c_size_t) :: copied_bytes = 0, exchanges = 0, fallbacks = 0
        real(c_double) :: predicted_seconds(0:IL_HALO_STRATEGY_ROOM - 1) = 0
        real(c_double) :: measured_seconds(0:IL_HALO_STRATEGY_ROOM - 1) = 0
        integer(c_int) :: strategy = IL_HALO_AUTO, notified_avoided = 0
        integer(c_size_t) :: neighbours(0:IL_HALO_TRANSPORT_ROOM - 1) = 0
        real(c_double) :: transport_predicted_seconds(0:IL_HALO_TRANSPORT_ROOM - 1) = 0
        real(c_double) :: transport_measured_seconds(0:IL_HALO_TRANSPORT_ROOM - 1) = 0
    end type

    integer, parameter :: IL_FORTRAN_MAX_RANK = 15

    ! descriptor.h describes the fields.
    type, bind(c) :: c_fortran_array
        type(c_ptr) :: address = c_null_ptr
        integer(c_ptrdiff_t) :: element_bytes = 0
        integer(c_ptrdiff_t) :: extents(IL_FORTRAN_MAX_RANK) = 0, strides(IL_FORTRAN_MAX_RANK) = 0
        integer(c_int) :: rank = 0, type = IL_DEFAULT_TYPE, compilers_type = 0, assumed_size = 0
    end type
end module
