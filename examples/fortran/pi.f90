! Integrates 4 / (1 + x^2) over ranks and threads, in a region that popmeter can focus on.
program integrate
    use, intrinsic :: iso_fortran_env, only: real64
    use mpi_f08, only: MPI_COMM_WORLD, MPI_Comm_rank, MPI_Comm_size, MPI_DOUBLE_PRECISION, &
        MPI_Finalize, MPI_Init_thread, MPI_Reduce, MPI_SUM, MPI_THREAD_FUNNELED
    use popmeter, only: popmeter_region_begin, popmeter_region_end
    implicit none(type, external)
    integer, parameter :: steps = 20000000
    integer :: provided, rank, ranks, step
    real(real64) :: part, pi

    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)

    call popmeter_region_begin("integrate")
    part = 0
    !$omp parallel do reduction(+:part)
    do step = rank, steps - 1, ranks
        part = part + 4 / (1 + ((step + 0.5_real64) / steps)**2) / steps
    end do
    call MPI_Reduce(part, pi, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, MPI_COMM_WORLD)
    call popmeter_region_end("integrate")

    if (rank == 0) print "(f8.6)", pi
    call MPI_Finalize()
end program integrate
