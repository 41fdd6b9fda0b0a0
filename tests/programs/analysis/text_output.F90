! Writes numbers as text. It shows that formatting them is found, under the procedure that asks for it.
program formatted
    use, intrinsic :: iso_fortran_env, only: real64
    use mpi_f08, only: MPI_Finalize, MPI_Init, MPI_Wtime
    implicit none(type, external)

    call MPI_Init()
    call text_output()
    call MPI_Finalize()

contains

    subroutine text_output()
        real(real64) :: start
        integer :: unit

        open (newunit=unit, file="text", action="write")
        start = MPI_Wtime()
        do while (MPI_Wtime() - start < 0.4_real64)
            write (unit, "(2es25.16)") start, 1/start
        end do
        close (unit)
    end subroutine text_output
end program formatted
