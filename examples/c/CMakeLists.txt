# To configure this example, run in the root of a built checkout:
#
# cmake -S examples/c -B build -Dpopmeter_DIR=$PWD/cmake
cmake_minimum_required(VERSION 3.13)
project(pi C)

set(POPMETER_TARGET
    popmeter::popmeter
    CACHE STRING "With popmeter::stub, only popmeter run measures")

find_package(MPI REQUIRED)
find_package(OpenMP REQUIRED)
find_package(popmeter REQUIRED)

add_executable(pi pi.c)
target_link_libraries(pi MPI::MPI_C OpenMP::OpenMP_C
                      ${POPMETER_TARGET})
popmeter_instrument(pi)
