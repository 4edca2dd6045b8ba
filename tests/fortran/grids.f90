! These tests of halos on grids use mpi_f08.
module grids
    use mpi_f08
    use interlace_mpi
    use checks
    implicit none
    private
    public :: test_grids

    ! This rank's part of a grid. The arrays have entries for three axes, however many it has.
    type :: part
        type(MPI_Comm) :: communicator
        integer :: axes, rank, ranks(3) = 1, at(3) = 0
        logical :: periodic(3) = .false.
        integer :: whole(3) = 1, first(3) = 1, last(3) = 1, ghosts(3) = 0
    end type

contains

    subroutine test_grids()
        call every_ghost_is_filled(divide([19], [2], [.true.]))
        call every_ghost_is_filled(divide([11, 7], [1, 2], [.false., .true.]))
        call every_ghost_is_filled(divide([10, 7, 4], [2, 0, 1], [.true., .true., .false.]))
        call every_ghost_is_filled(divide([2, 5, 3], [1, 3, 1], [.true., .false., .true.]))
        call ghosts_go_back_to_their_owners(divide([7, 5], [2, 1], [.true., .false.]))
        call transports_are_forced_and_read(divide([12, 8], [1, 0], [.false., .false.]))
        call wrong_descriptions_fail_on_every_rank(divide([12, 8], [1, 1], [.true., .true.]))
        call wrong_fields_are_refused(divide([12, 8], [1, 1], [.true., .true.]))
        call creation_has_a_deadline(divide([12, 8], [1, 1], [.true., .true.]))
    end subroutine

    type(part) function divide(whole, ghosts, periodic) result(p)
        integer, intent(in) :: whole(:), ghosts(:)
        logical, intent(in) :: periodic(:)
        integer :: ranks

        p%axes = size(whole)
        p%whole(:p%axes) = whole
        p%ghosts(:p%axes) = ghosts
        p%periodic(:p%axes) = periodic
        p%ranks(:p%axes) = 0
        call MPI_Comm_size(MPI_COMM_WORLD, ranks)
        call MPI_Dims_create(ranks, p%axes, p%ranks)
        call MPI_Cart_create(MPI_COMM_WORLD, p%axes, p%ranks, periodic, .false., p%communicator)
        call MPI_Comm_rank(p%communicator, p%rank)
        call MPI_Cart_coords(p%communicator, p%rank, p%axes, p%at)
        p%first = p%whole*p%at/p%ranks + 1
        p%last = p%whole*(p%at + 1)/p%ranks
    end function

    pure function cells_of(p)
        type(part), intent(in) :: p
        integer :: cells_of(p%axes)

        cells_of = p%last(:p%axes) - p%first(:p%axes) + 1
    end function

    ! Returns a field in which each cell holds its number in the whole grid. Ghost cells hold -1
    ! beyond a boundary, and everywhere unless they are `filled`.
    function numbered(p, filled) result(field)
        type(part), intent(in) :: p
        logical, intent(in) :: filled
        integer, allocatable :: field(:, :, :)
        integer :: low(3), high(3), cell(3), x, y, z

        low = p%first - p%ghosts
        high = p%last + p%ghosts
        allocate (field(low(1):high(1), low(2):high(2), low(3):high(3)), source=-1)
        do concurrent(x=low(1):high(1), y=low(2):high(2), z=low(3):high(3))
            cell = [x, y, z]
            if (.not. filled .and. any(cell < p%first .or. cell > p%last)) cycle
            where (p%periodic) cell = modulo(cell - 1, p%whole) + 1
            if (all(cell >= 1 .and. cell <= p%whole)) field(x, y, z) = sum(cell*[1, 100, 10000])
        end do
    end function

    ! One field is plain, and the other has two components and padding.
    subroutine every_ghost_is_filled(p)
        type(part), intent(in) :: p
        integer, allocatable :: plain(:, :, :), expected(:, :, :)
        real(real64), allocatable :: pairs(:, :, :, :)
        integer, pointer :: u(:, :, :)
        real(real64), pointer :: v(:, :, :, :)
        type(il_field) :: fields(2)
        type(il_halo) :: halo
        type(il_halo_plan) :: plan
        logical :: done

        allocate (plain, source=numbered(p, filled=.false.))
        allocate (expected, source=numbered(p, filled=.true.))
        allocate (pairs(2, size(plain, 1) + 2, size(plain, 2) + 1, size(plain, 3)), source=0d0)
        pairs(1, 3:, 2:, :) = plain
        pairs(2, 3:, 2:, :) = -plain
        call c_f_pointer(uploaded(plain, 4*size(plain, kind=c_size_t)), u, shape(plain))
        call c_f_pointer(uploaded(pairs, 8*size(pairs, kind=c_size_t)), v, shape(pairs))

        call il_halo_create_grid(device, p%communicator, cells_of(p), halo, &
                                 il_halo_options(ghosts=p%ghosts, corners=.true., &
                                                 strategy=IL_HALO_FUSED, timeout_seconds=120))
        select case (p%axes)
        case (1)
            fields = [il_field(u(:, 1, 1)), il_field(v(:, 3:, 2, 1))]
            call il_halo_add_field(halo, u(:, 1, 1))
            call il_halo_add_field(halo, v(:, 3:, 2, 1))
        case (2)
            fields = [il_field(u(:, :, 1)), il_field(v(:, 3:, 2:, 1))]
            call il_halo_add_field(halo, u(:, :, 1))
            call il_halo_add_field(halo, v(:, 3:, 2:, 1))
        case default
            fields = [il_field(u), il_field(v(:, 3:, 2:, :))]
            call il_halo_add_field(halo, u)
            call il_halo_add_field(halo, v(:, 3:, 2:, :))
        end select
        call il_halo_commit(halo)
        call il_halo_start(halo, fields=fields, stream=stream)
        call il_halo_test(halo, done)
        call il_halo_wait(halo)
        call il_halo_test(halo, done)
        call check(done, 'a test after the wait')

        call il_copy(device, plain, u, stream)
        call il_copy(device, pairs, v, stream)
        call check(all(plain == expected), 'the ghosts of a plain field')
        call check(all(pairs(1, 3:, 2:, :) == expected .and. pairs(2, 3:, 2:, :) == -expected), &
                   'the ghosts of a field with components')
        call check(all(pairs(:, :2, :, :) == 0) .and. all(pairs(:, :, 1, :) == 0), 'the padding')
        call il_halo_read_plan(halo, plan)
        call check(plan%exchanges == 1 .and. plan%strategy == IL_HALO_FUSED, 'the plan')
        call check(index(il_halo_explain(halo), 'rank '//decimal(p%rank)//' ') > 0, &
                   'rank '//decimal(p%rank)//' in '//il_halo_explain(halo))
        call il_halo_destroy(halo)
    end subroutine

    ! Returns the reverse exchange of fields in which all cells, ghosts included, hold their rank
    ! plus 1.
    function combined(p, op) result(field)
        type(part), intent(in) :: p
        integer, intent(in) :: op
        integer, allocatable :: field(:, :), whole(:, :), numbers(:, :, :)
        integer :: x, y

        allocate (numbers, source=numbered(p, filled=.true.))
        allocate (whole(p%whole(1), p%whole(2)), source=0)
        do y = 1, size(numbers, 2)
            do x = 1, size(numbers, 1)
                associate (n => numbers(lbound(numbers, 1) + x - 1, lbound(numbers, 2) + y - 1, 1))
                    if (n < 0) cycle
                    associate (cell => whole(mod(n, 100), mod(n/100, 100)))
                        cell = merge(cell, 0, op == IL_SUM) + p%rank + 1
                    end associate
                end associate
            end do
        end do
        call MPI_Allreduce(MPI_IN_PLACE, whole, size(whole), MPI_INTEGER, &
                           merge(MPI_SUM, MPI_MAX, op == IL_SUM), p%communicator)
        allocate (field(size(numbers, 1), size(numbers, 2)), source=p%rank + 1)
        associate (g => p%ghosts, n => cells_of(p))
            field(g(1) + 1:g(1) + n(1), g(2) + 1:g(2) + n(2)) = &
                whole(p%first(1):p%last(1), p%first(2):p%last(2))
        end associate
    end function

    subroutine ghosts_go_back_to_their_owners(p)
        type(part), intent(in) :: p
        integer, allocatable :: sums(:, :), maxima(:, :)
        real(real64), allocatable :: values(:, :)
        complex, allocatable :: waves(:, :)
        complex, pointer :: z(:, :)
        real(real64), pointer :: u(:, :)
        type(il_halo) :: halo
        type(il_halo_options) :: options

        allocate (sums, source=combined(p, IL_SUM))
        allocate (maxima, source=combined(p, IL_MAX))
        allocate (values(size(sums, 1), size(sums, 2)), source=p%rank + 1d0)
        options = il_halo_options(ghosts=p%ghosts, corners=.true., strategy=IL_HALO_FUSED, &
                                  transport=IL_HALO_NODE, reversible=.true.)
        call il_halo_create_grid(device, p%communicator, cells_of(p), halo, options)
        call il_halo_add_field(halo, values)
        call il_halo_commit(halo)

        call c_f_pointer(uploaded(values, 8*size(values, kind=c_size_t)), u, shape(values))
        call il_halo_exchange_reverse(halo, u, stream=stream)
        call il_copy(device, values, u, stream)
        call check(all(values == sums), 'the sums of a reverse exchange')
        values = p%rank + 1
        call il_copy(device, u, values, stream)
        call il_halo_start_reverse(halo, fields=[il_field(u)], op=IL_MAX, stream=stream)
        call il_halo_wait(halo)
        call il_copy(device, values, u, stream)
        call check(all(values == maxima), 'the maxima of a reverse exchange')
        call il_halo_exchange_reverse(halo, u, op=IL_PROD, stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'takes IL_SUM, IL_MIN or IL_MAX')
        call il_halo_destroy(halo)

        allocate (waves(size(sums, 1), size(sums, 2)), source=(p%rank + 1)*(1.0, 2.0))
        call il_halo_create_grid(device, p%communicator, cells_of(p), halo, options)
        call il_halo_add_field(halo, waves)
        call il_halo_commit(halo)
        call c_f_pointer(uploaded(waves, 8*size(waves, kind=c_size_t)), z, shape(waves))
        call il_halo_exchange_reverse(halo, z, stream=stream)
        call il_copy(device, waves, z, stream)
        call check(all(waves == sums*(1.0, 2.0)), 'the sums of complex numbers')
        call il_halo_exchange_reverse(halo, z, op=IL_MAX, stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'can only be summed')
        call il_halo_destroy(halo)
    end subroutine

    ! Only the first axis has ghosts, so only the ranks beside this one on it get messages.
    subroutine transports_are_forced_and_read(p)
        type(part), intent(in) :: p
        integer, parameter :: choices(*) = [IL_HALO_HOST_MPI, IL_HALO_NODE]
        integer, allocatable :: u(:, :, :)
        type(il_halo) :: halo
        type(il_halo_plan) :: plan
        integer :: forced, transport, other, at(2), neighbours, i
        logical :: is_neighbour

        allocate (u, source=numbered(p, filled=.false.))
        do i = 1, size(choices)
            forced = choices(i)
            call il_halo_create_grid(device, p%communicator, cells_of(p), halo, &
                il_halo_options(ghosts=p%ghosts, strategy=IL_HALO_FUSED, transport=forced))
            call il_halo_add_field(halo, u(:, :, 1))
            call il_halo_commit(halo)
            neighbours = 0
            do other = 0, product(p%ranks) - 1
                call MPI_Cart_coords(p%communicator, other, 2, at)
                is_neighbour = abs(at(1) - p%at(1)) == 1 .and. at(2) == p%at(2)
                if (is_neighbour) neighbours = neighbours + 1
                call il_halo_read_transport(halo, other, transport)
                call check(transport == merge(forced, IL_HALO_AUTO_TRANSPORT, is_neighbour), &
                           'the transport to rank '//decimal(other)//' in '//il_halo_explain(halo))
            end do
            call il_halo_read_plan(halo, plan)
            call check(plan%neighbours(forced) == neighbours, 'the neighbours in the plan')
            call il_halo_destroy(halo)
        end do
    end subroutine

    ! Only one rank errs. On a grid of 3 by 2, the C library knows rank 1 as rank 3.
    subroutine wrong_descriptions_fail_on_every_rank(p)
        type(part), intent(in) :: p
        real, allocatable :: u(:, :), wide(:, :)
        type(il_halo) :: halo
        integer :: cells(2), culprit
        logical :: errs

        cells = cells_of(p)
        culprit = min(1, product(p%ranks) - 1)
        errs = p%rank == culprit
        allocate (u(cells(1) + 2, cells(2) + 2), wide(2*cells(1) + 4, cells(2) + 2))

        call il_halo_create_grid(device, p%communicator, cells, halo)
        call il_halo_add_field(halo, u(:, merge(2, 1, errs):))
        call check_commit_fails('a field has shape [')
        call il_halo_create_grid(device, p%communicator, cells, halo)
        call il_halo_add_field(halo, wide(1:merge(2, 1, errs)*size(u, 1):merge(2, 1, errs), :))
        call check_commit_fails('its rows contiguous')
        call il_halo_create_grid(device, p%communicator, cells(:merge(1, 2, errs)), halo)
        call il_halo_add_field(halo, u)
        call check_commit_fails('cells has 1 entries, but the communicator has 2')
        call il_halo_create_grid(device, p%communicator, merge(-cells, cells, errs), halo)
        call il_halo_add_field(halo, u)
        call check_commit_fails('must not be negative')

        culprit = 0
        call il_halo_create_grid(device, MPI_COMM_WORLD, cells, halo)
        call il_halo_add_field(halo, u)
        call check_commit_fails('MPI_Cart_create')
        call il_halo_create_grid(device, MPI_COMM_NULL, cells, halo, stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'MPI_COMM_NULL')
        call il_halo_commit(halo, stat, errmsg)
        call check_error(IL_ERR_ARGUMENT, 'has not been created')

    contains

        subroutine check_commit_fails(words)
            character(*), intent(in) :: words

            call il_halo_commit(halo, stat, errmsg)
            if (product(p%ranks) > 1) call check(index(errmsg, 'rank '//decimal(culprit)) > 0, &
                                                 'the rank in '//trim(errmsg))
            call check_error(IL_ERR_ARGUMENT, words)
            call il_halo_destroy(halo)
        end subroutine
    end subroutine

    subroutine wrong_fields_are_refused(p)
        type(part), intent(in) :: p
        real, allocatable, target :: u(:, :), padded(:, :)
        integer, allocatable :: integers(:, :)
        type(il_halo) :: halo
        integer :: extents(2)

        extents = cells_of(p) + 2
        allocate (u(extents(1), extents(2)), integers(extents(1), extents(2)))
        allocate (padded(0:extents(1), extents(2)))
        call il_halo_create_grid(device, p%communicator, cells_of(p), halo, &
                                 il_halo_options(strategy=IL_HALO_FUSED))
        call il_halo_add_field(halo, u)
        call il_halo_commit(halo)
        call il_halo_add_field(halo, u(2:, :), stat, errmsg)
        call check_error(IL_ERR_ARGUMENT, 'has been called already')
        call il_halo_exchange(halo, u(:, 2:), stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'field 1 has shape')
        call il_halo_exchange(halo, padded(1:, :), stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'byte strides')
        call il_halo_start(halo, integers, stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'another type')
        call il_halo_start(halo, fields=[il_field(u), il_field(u)], stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'the number of fields is 2, but the halo has 1')
        call il_halo_start(halo, stat=stat, errmsg=errmsg)
        call check_error(IL_ERR_ARGUMENT, 'give either one field')
        call il_halo_wait(halo)
        call il_halo_destroy(halo)
        call il_halo_wait(halo, stat, errmsg)
        call check_error(IL_ERR_ARGUMENT, 'has been destroyed')
    end subroutine

    ! Rank 1 creates a halo alone. The others then complete its barrier, so that MPI can end.
    subroutine creation_has_a_deadline(p)
        type(part), intent(in) :: p
        type(il_halo) :: halo
        type(MPI_Request) :: barrier

        if (p%rank == 1) then
            call il_halo_create_grid(device, p%communicator, cells_of(p), halo, &
                                     il_halo_options(timeout_seconds=0.01), stat, errmsg)
            call check_error(IL_ERR_TIMEOUT, 'rank 1 gave up')
        end if
        call MPI_Barrier(MPI_COMM_WORLD)
        if (p%rank /= 1) then
            call MPI_Ibarrier(p%communicator, barrier)
            call MPI_Wait(barrier, MPI_STATUS_IGNORE)
        end if
        call MPI_Barrier(MPI_COMM_WORLD)
    end subroutine

    function decimal(digit)
        integer, intent(in) :: digit
        character :: decimal

        decimal = achar(iachar('0') + digit)
    end function
end module
