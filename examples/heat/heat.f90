! This is heat.c in Fortran, and prints the same checksum. Its loops run on the CPU.
!
!     mpirun -n 4 heat_fortran [CELLS [STEPS]]
program heat
    use, intrinsic :: iso_fortran_env, only: int64, real64
    use mpi_f08
    use interlace_mpi
    implicit none

    type(MPI_Comm) :: grid
    type(il_device) :: device
    type(il_halo) :: halo
    ! The halo reads and writes the fields after il_halo_start has returned.
    real(real64), allocatable, asynchronous :: u(:, :, :, :)
    integer :: side, steps, rank, first(3), last(3), step, i
    character(16) :: digits
    real(real64) :: start, seconds

    call MPI_Init()
    side = count_argument(1, default=128, most=4096)
    steps = count_argument(2, default=100, most=1000000000)
    call divide_cube()
    allocate (u(first(1) - 1:last(1) + 1, first(2) - 1:last(2) + 1, first(3) - 1:last(3) + 1, 0:1))
    call set_initial_values()

    call il_device_open('host', device)
    call il_halo_create_grid(device, grid, last - first + 1, halo)
    call il_halo_add_field(halo, u(:, :, :, 0))
    call il_halo_commit(halo)

    call MPI_Barrier(grid)
    start = MPI_Wtime()
    do step = 0, steps - 1
        call il_halo_start(halo, u(:, :, :, mod(step, 2)))
        call sweep(first + 1, last - 1)
        call il_halo_wait(halo)
        call sweep_boundary()
    end do
    seconds = (MPI_Wtime() - start)/steps

    write (digits, '(z16.16)') checksum()
    do concurrent(i=1:len(digits)) ! C prints lower case.
        digits(i:i) = achar(ior(iachar(digits(i:i)), 32))
    end do
    if (rank == 0) write (*, '("checksum ", a, /, f0.1, " us a step", /, a)', advance='no') &
        digits, 1e6*seconds, il_halo_explain(halo)

    deallocate (u)
    call il_halo_destroy(halo)
    call il_device_close(device)
    call MPI_Comm_free(grid)
    call MPI_Finalize()

contains

    integer function count_argument(position, default, most) result(count)
        integer, intent(in) :: position, default, most
        character(32) :: text
        integer :: iostat

        count = default
        if (command_argument_count() < position) return
        call get_command_argument(position, text)
        read (text, '(i32)', iostat=iostat) count
        if (iostat /= 0 .or. count < 1 .or. count > most) &
            error stop '"'//trim(text)//'" is not a count, or is out of range'
    end function

    ! This rank owns the cells from `first` to `last` of the cube, whose indices begin at 0.
    subroutine divide_cube()
        integer :: ranks, extents(3), at(3)

        extents = 0
        call MPI_Comm_size(MPI_COMM_WORLD, ranks)
        call MPI_Dims_create(ranks, 3, extents)
        call MPI_Cart_create(MPI_COMM_WORLD, 3, extents, [.true., .true., .true.], .false., grid)
        call MPI_Comm_rank(grid, rank)
        call MPI_Cart_coords(grid, rank, 3, at)
        first = side*at/extents
        last = side*(at + 1)/extents - 1
    end subroutine

    pure integer(int64) function index_in_cube(x, y, z)
        integer, intent(in) :: x, y, z

        index_in_cube = x + side*(y + side*int(z, int64))
    end function

    ! Fortran's integers must not overflow, so each product here is formed modulo 1009.
    subroutine set_initial_values()
        integer(int64), parameter :: factor = mod(2654435761_int64, 1009_int64)
        integer :: x, y, z

        u = 0
        do concurrent(z=first(3):last(3), y=first(2):last(2), x=first(1):last(1))
            u(x, y, z, 0) = real(mod(index_in_cube(x, y, z)*factor, 1009_int64), real64)/7
        end do
    end subroutine

    ! The parentheses fix the order of the additions, and so the bits.
    subroutine sweep(low, high)
        integer, intent(in) :: low(3), high(3)
        integer :: x, y, z, from

        from = mod(step, 2)
        do concurrent(z=low(3):high(3), y=low(2):high(2), x=low(1):high(1))
            u(x, y, z, 1 - from) = 0.125_real64*(((2*u(x, y, z, from) &
                                   + (u(x - 1, y, z, from) + u(x + 1, y, z, from))) &
                                   + (u(x, y - 1, z, from) + u(x, y + 1, z, from))) &
                                   + (u(x, y, z - 1, from) + u(x, y, z + 1, from)))
        end do
    end subroutine

    ! Sweeps the six faces, which need the ghost cells. Their edges are swept more than once.
    subroutine sweep_boundary()
        integer :: axis

        if (any(last < first)) return
        do axis = 1, 3
            call sweep(first, merge(first, last, [1, 2, 3] == axis))
            call sweep(merge(last, first, [1, 2, 3] == axis), last)
        end do
    end subroutine

    ! Sums each cell's bits times an odd weight, modulo 2**64. The bits are multiplied 16 at a time,
    ! which cannot overflow, and the library's sums wrap.
    integer(int64) function checksum()
        integer(int64), allocatable :: terms(:, :, :, :)
        type(il_scanner) :: scanner
        integer :: x, y, z, part

        allocate (terms(0:3, first(1):last(1), first(2):last(2), first(3):last(3)))
        do concurrent(z=first(3):last(3), y=first(2):last(2), x=first(1):last(1), part=0:3)
            associate (bits => transfer(u(x, y, z, mod(steps, 2)), 0_int64))
                terms(part, x, y, z) = &
                    shiftl(ibits(bits, 16*part, 16)*(2*index_in_cube(x, y, z) + 1), 16*part)
            end associate
        end do
        call il_scanner_create(device, scanner)
        call il_reduce_across(scanner, grid, checksum, terms)
        call il_scanner_destroy(scanner)
    end function
end program
