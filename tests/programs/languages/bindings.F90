! Makes the same MPI calls through each Fortran binding: build with -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08. It shows that
! all three give the same profile and the right results.
! The linter's complaints below are about mpif.h, which has neither interfaces nor a module, and is used on purpose.
! allow(use-all, implicit-external-procedures, OB201)
module solver
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include "mpif.h"
#endif
  private
  public :: run

contains

  subroutine exchange(rank)
    integer, intent(in) :: rank
#if defined(USE_MPI_F08)
    type(MPI_Request) :: requests(2)
#else
    integer :: requests(2)
#endif
    integer :: ierror, which
    integer, asynchronous :: outgoing(3), incoming(10)

    outgoing = rank
    call MPI_Irecv(incoming, 10, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Isend(outgoing, 3, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Waitany(1, requests, which, MPI_STATUS_IGNORE, ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    if (incoming(3) /= 1 - rank) error stop "wrong message"
  end subroutine exchange

  subroutine run()
    integer :: rank, step, ierror, total(2)

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    do step = 1, 5
      call exchange(rank)
    end do
    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    if (any(total /= 3)) error stop "wrong sum"
#if defined(USE_MPI_F08)
    call MPI_Barrier(MPI_COMM_WORLD)
#else
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
#endif
    call MPI_Finalize(ierror)
    if (ierror /= MPI_SUCCESS) error stop "MPI_Finalize failed"
  end subroutine run
end module solver

program bindings
  use solver, only: run
  implicit none (type, external)
  call run()
end program bindings
