! This module creates, describes, commits and destroys halos, as in interlace/halo.h and mpi.h.
module interlace_halo_setup
    use mpi_f08, only: MPI_Comm, MPI_COMM_NULL
    use interlace_structs
    use interlace_errors
    use interlace_arrays
    use interlace_devices
    use interlace_axes
    use interlace_fields
    use interlace_halo_state
    implicit none
    private
    public :: il_halo_options, il_halo_create_grid, il_halo_create_mesh, il_halo_add_field
    public :: il_halo_add_neighbour, il_halo_commit, il_halo_destroy

    type :: il_halo_options
        integer :: ghosts(3) = 1 ! A scalar sets all. Those beyond the grid's axes are ignored.
        logical :: corners = .false.
        integer :: strategy = IL_HALO_AUTO, transport = IL_HALO_AUTO_TRANSPORT
        integer(c_size_t) :: piece_bytes = 0, blocks = 0
        real(c_double) :: timeout_seconds = 0
        logical :: self_through_mpi = .false., start_at_once = .false., progress_thread = .false.
        logical :: reversible = .false.
    end type

    ! A communicator is a type(MPI_Comm) of mpi_f08, or an integer of the module mpi or of mpif.h.
    interface il_halo_create_grid
        module procedure create_grid, create_grid_on_integer
    end interface

    interface il_halo_create_mesh
        module procedure create_mesh, create_mesh_on_integer
    end interface

    interface
        integer(c_int) function c_create(device, communicator, mesh, options, halo) &
            bind(c, name='il_fortran_halo_create')
            import
            type(c_ptr), value :: device
            integer(c_int), value :: communicator
            logical(c_bool), value :: mesh
            type(c_halo_options), intent(in) :: options
            type(c_ptr), intent(inout) :: halo
        end function

        integer(c_int) function c_add_field(halo, field) bind(c, name='il_halo_add_field')
            import
            type(c_ptr), value :: halo
            type(c_field), intent(in) :: field
        end function

        integer(c_int) function c_add_neighbour(halo, neighbour) &
            bind(c, name='il_halo_add_neighbour')
            import
            type(c_ptr), value :: halo
            type(c_neighbour), intent(in) :: neighbour
        end function

        subroutine c_refuse(halo, message) bind(c, name='il_private_halo_refuse')
            import
            type(c_ptr), value :: halo
            character(kind=c_char), intent(in) :: message(*)
        end subroutine

        integer(c_int) function c_commit(halo) bind(c, name='il_halo_commit')
            import
            type(c_ptr), value :: halo
        end function

        integer(c_int) function c_destroy(halo) bind(c, name='il_halo_destroy')
            import
            type(c_ptr), value :: halo
        end function
    end interface

contains

    ! Unlike in C, this call is collective. cells(i) counts this rank's own cells along the arrays'
    ! axis i, which the communicator's dimension i divides.
    subroutine create_grid(device, communicator, cells, halo, options, stat, errmsg)
        type(il_device), intent(in) :: device
        type(MPI_Comm), intent(in) :: communicator
        integer, intent(in) :: cells(:)
        type(il_halo), intent(out) :: halo
        type(il_halo_options), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(il_halo_options) :: given
        type(c_halo_options) :: converted
        type(halo_state) :: state
        type(failure) :: error, deferred
        integer :: axes

        if (present(options)) given = options
        converted = c_options_of(given)
        state%grid = process_grid_of(communicator)
        axes = min(size(cells), state%grid%dimensions)
        if (size(cells) /= state%grid%dimensions) call refuse(deferred, 'cells has '// &
            text(size(cells))//' entries, but the communicator has '// &
            text(state%grid%dimensions)//' dimensions')
        if (any(cells < 0) .or. any(given%ghosts(:axes) < 0)) &
            call refuse(deferred, 'cells and ghosts must not be negative')
        state%extents = cells(:axes) + 2_c_ptrdiff_t*given%ghosts(:axes)
        converted%cells(:axes) = max(cells(axes:1:-1), 0)
        converted%ghosts%form = IL_GHOSTS_BY_AXIS
        converted%ghosts%widths(:axes) = max(given%ghosts(axes:1:-1), 0)
        if (state%grid%dimensions > 1) then
            call reverse_dimensions(error, communicator, state%grid, given%timeout_seconds, &
                                    state%reversed)
            call create(error, device, state%reversed, converted, state, halo)
        else
            call create(error, device, communicator, converted, state, halo)
        end if
        if (.not. failed(error)) call defer(halo, deferred)
        call report(error, stat, errmsg)
    end subroutine

    subroutine create_grid_on_integer(device, communicator, cells, halo, options, stat, errmsg)
        type(il_device), intent(in) :: device
        integer, intent(in) :: communicator, cells(:)
        type(il_halo), intent(out) :: halo
        type(il_halo_options), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call create_grid(device, MPI_Comm(communicator), cells, halo, options, stat, errmsg)
    end subroutine

    ! `elements` is the length of a field, ghosts included.
    subroutine create_mesh(device, communicator, elements, halo, options, stat, errmsg)
        type(il_device), intent(in) :: device
        type(MPI_Comm), intent(in) :: communicator
        integer, intent(in) :: elements
        type(il_halo), intent(out) :: halo
        type(il_halo_options), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(il_halo_options) :: given
        type(c_halo_options) :: converted
        type(halo_state) :: state
        type(failure) :: error, deferred

        if (present(options)) given = options
        converted = c_options_of(given)
        if (elements < 0) call refuse(deferred, 'elements is '//text(elements))
        if (any(given%ghosts /= 1)) call refuse(deferred, 'a mesh has no ghost width')
        converted%cells(1) = max(elements, 0)
        state%is_mesh = .true.
        state%extents = converted%cells(:1)
        call create(error, device, communicator, converted, state, halo)
        if (.not. failed(error)) call defer(halo, deferred)
        call report(error, stat, errmsg)
    end subroutine

    subroutine create_mesh_on_integer(device, communicator, elements, halo, options, stat, errmsg)
        type(il_device), intent(in) :: device
        integer, intent(in) :: communicator, elements
        type(il_halo), intent(out) :: halo
        type(il_halo_options), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call create_mesh(device, MPI_Comm(communicator), elements, halo, options, stat, errmsg)
    end subroutine

    ! Only the mold's type, shape and strides are read. Each exchange may have another such array.
    subroutine il_halo_add_field(halo, mold, stat, errmsg)
        type(il_halo), intent(in) :: halo
        type(*), intent(in), target :: mold(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_field) :: field
        type(failure) :: error, deferred

        call check_exists(error, halo)
        if (.not. failed(error)) then
            associate (state => halo%state)
                call measure_field(deferred, describe(mold), state%extents, state%is_mesh, field)
                call defer(halo, deferred)
                call keep(error, c_add_field(state%handle, field))
                if (.not. failed(error)) state%molds = [state%molds, describe(mold)]
            end associate
        end if
        call report(error, stat, errmsg)
    end subroutine

    ! The lists count a field's elements from 1, whatever its lower bound is.
    subroutine il_halo_add_neighbour(halo, rank, send, receive, stat, errmsg)
        type(il_halo), intent(in) :: halo
        integer, intent(in) :: rank
        integer, intent(in), optional :: send(:), receive(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(c_size_t), allocatable, target :: sent(:), received(:)
        type(c_neighbour) :: neighbour
        type(failure) :: error

        call check_exists(error, halo)
        if (.not. failed(error)) then
            neighbour = c_neighbour(c_sizeof(neighbour), rank=rank)
            if (present(send)) &
                call convert_list(send, 'send', sent, neighbour%send, neighbour%send_count)
            if (present(receive)) call convert_list(receive, 'receive', received, &
                                                    neighbour%receive, neighbour%receive_count)
            call keep(error, c_add_neighbour(halo%state%handle, neighbour))
        end if
        call report(error, stat, errmsg)

    contains

        subroutine convert_list(list, name, indices, address, count)
            integer, intent(in) :: list(:)
            character(*), intent(in) :: name
            integer(c_size_t), allocatable, target, intent(out) :: indices(:)
            type(c_ptr), intent(inout) :: address
            integer(c_size_t), intent(out) :: count
            type(failure) :: deferred
            integer :: wrong

            count = size(list)
            indices = list - 1_c_size_t
            if (count > 0) address = c_loc(indices)
            if (.not. halo%state%is_mesh) return
            wrong = findloc(list < 1 .or. list > halo%state%extents(1), .true., dim=1)
            if (wrong > 0) call refuse(deferred, name//'('//text(wrong)//') for rank '// &
                text(rank)//' is '//text(list(wrong))//', but the elements count from 1 to '// &
                text(halo%state%extents(1)))
            call defer(halo, deferred)
        end subroutine
    end subroutine

    subroutine il_halo_commit(halo, stat, errmsg)
        type(il_halo), intent(in) :: halo
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(failure) :: error

        call check_exists(error, halo)
        if (.not. failed(error)) then
            halo%state%commit_called = .true.
            call keep_from_halo(error, halo%state, c_commit(halo%state%handle))
            ! MPI may still be duplicating the communicator, so it must not be freed.
            if (error%status == IL_ERR_TIMEOUT) halo%state%reversed = MPI_COMM_NULL
        end if
        call report(error, stat, errmsg)
    end subroutine

    subroutine il_halo_destroy(halo, stat, errmsg)
        type(il_halo), intent(inout) :: halo
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(failure) :: error

        if (associated(halo%state)) then
            call keep_from_halo(error, halo%state, c_destroy(halo%state%handle))
            call free_communicator(halo%state%reversed)
            deallocate (halo%state)
        end if
        call report(error, stat, errmsg)
    end subroutine

    ! The result lacks the cells and the ghosts.
    type(c_halo_options) function c_options_of(given) result(options)
        type(il_halo_options), intent(in) :: given

        options%size = c_sizeof(options)
        options%piece_bytes = given%piece_bytes
        options%blocks = given%blocks
        options%timeout_seconds = given%timeout_seconds
        options%strategy = given%strategy
        options%transport = given%transport
        options%corners = merge(1, 0, given%corners)
        options%self_through_mpi = merge(1, 0, given%self_through_mpi)
        options%start_at_once = merge(1, 0, given%start_at_once)
        options%progress_thread = merge(1, 0, given%progress_thread)
        options%reversible = merge(1, 0, given%reversible)
    end function

    subroutine create(error, device, communicator, options, state, halo)
        type(failure), intent(inout) :: error
        type(il_device), intent(in) :: device
        type(MPI_Comm), intent(in) :: communicator
        type(c_halo_options), intent(in) :: options
        type(halo_state), intent(inout) :: state
        type(il_halo), intent(inout) :: halo

        if (failed(error)) return
        call keep(error, c_create(device%handle, communicator%MPI_VAL, &
                                  logical(state%is_mesh, c_bool), options, state%handle))
        if (failed(error)) then
            call free_communicator(state%reversed)
        else
            allocate (state%molds(0))
            allocate (halo%state, source=state)
        end if
    end subroutine

    ! Leaves an error in the description to il_halo_commit, so that every rank learns of it.
    subroutine defer(halo, deferred)
        type(il_halo), intent(in) :: halo
        type(failure), intent(in) :: deferred

        if (failed(deferred) .and. .not. halo%state%commit_called) &
            call c_refuse(halo%state%handle, deferred%message//c_null_char)
    end subroutine
end module
