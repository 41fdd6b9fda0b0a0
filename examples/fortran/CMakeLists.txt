# To configure this example, run in the root of a built checkout:
#
# cmake -S examples/fortran -B build -Dpopmeter_DIR=$PWD/cmake
cmake_minimum_required(VERSION 3.13)
project(pi Fortran)

set(POPMETER_TARGET
    popmeter::popmeter
    CACHE STRING "With popmeter::stub, only popmeter run measures")

find_package(MPI REQUIRED)
find_package(OpenMP REQUIRED)
find_package(popmeter REQUIRED)

add_executable(pi pi.f90 ${popmeter_FORTRAN_MODULE})
target_link_libraries(pi MPI::MPI_Fortran OpenMP::OpenMP_Fortran
                      ${POPMETER_TARGET})
popmeter_instrument(pi)
