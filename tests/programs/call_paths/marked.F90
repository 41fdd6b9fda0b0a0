! Marks a region and a pause through popmeter's Fortran module. It shows that a name that is padded with blanks equals
! the same name without them.
program marked
    use mpi_f08, only: MPI_Barrier, MPI_COMM_WORLD, MPI_Finalize, MPI_Init
    use popmeter, only: popmeter_region_begin, popmeter_region_end, popmeter_start, popmeter_stop
    implicit none(type, external)
    character(len=20) :: padded

    padded = "time step"
    call MPI_Init()
    call popmeter_region_begin(padded)
    call MPI_Barrier(MPI_COMM_WORLD)
    call popmeter_region_end("time step")
    call popmeter_stop()
    call MPI_Barrier(MPI_COMM_WORLD)
    call popmeter_start()
    call MPI_Finalize()
end program marked
