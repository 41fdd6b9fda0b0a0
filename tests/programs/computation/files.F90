! Writes 1,000,000 bytes to a file and reads them back. It shows that popmeter sees the calls of the Fortran runtime.
program files
    use mpi_f08, only: MPI_Init, MPI_Finalize
    implicit none(type, external)
    integer :: unit, numbers(250000)

    call MPI_Init()
    numbers = 7
    open (newunit=unit, file="numbers", access="stream", form="unformatted", action="readwrite")
    write (unit) numbers
    read (unit, pos=1) numbers
    close (unit)
    call MPI_Finalize()
end program files
