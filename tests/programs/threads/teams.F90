! Runs a parallel region in which thread t works (t + 1) x 200 ms and then takes a lock. It shows that popmeter sees
! Fortran's regions and lock routines.
program teams
  use, intrinsic :: iso_c_binding, only: c_int
  use omp_lib, only: omp_lock_kind, omp_get_thread_num, omp_init_lock, omp_set_lock, omp_unset_lock
  implicit none (type, external)
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import :: c_int
      implicit none (type, external)
      integer(c_int), value :: microseconds
    end function usleep
  end interface
  integer(omp_lock_kind) :: lock
  integer :: total

  total = 0
  call omp_init_lock(lock)
  !$omp parallel num_threads(2)
  if (usleep(200000*(omp_get_thread_num() + 1)) /= 0) error stop "interrupted"
  call omp_set_lock(lock)
  total = total + 1
  call omp_unset_lock(lock)
  !$omp end parallel
  if (total /= 2) error stop "wrong total"
end program teams
