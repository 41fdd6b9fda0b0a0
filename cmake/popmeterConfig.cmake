# find_package(popmeter) gives two targets. Link a program with one of them.
#
#   popmeter::stub      The region calls, which take effect under `popmeter run`
#   popmeter::popmeter  The whole library, which measures every run
#
# A Fortran program adds ${popmeter_FORTRAN_MODULE} to its sources.
# popmeter_instrument(TARGET) gives exact visits and times per function.

# This file is either in cmake/ of a checkout, with the libraries in
# target/release, or installed in PREFIX/lib/cmake/popmeter.
get_filename_component(_popmeter_root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
set(_popmeter_libraries "${_popmeter_root}/target/release")
if(NOT EXISTS "${_popmeter_root}/include/popmeter.h")
  get_filename_component(_popmeter_libraries "${_popmeter_root}" DIRECTORY)
  get_filename_component(_popmeter_root "${_popmeter_libraries}" DIRECTORY)
endif()
find_library(popmeter_LIBRARY popmeter HINTS "${_popmeter_libraries}")
find_library(popmeter_STUB_LIBRARY popmeter_stub HINTS "${_popmeter_libraries}")

if(NOT popmeter_LIBRARY OR NOT popmeter_STUB_LIBRARY)
  set(popmeter_FOUND FALSE)
  string(
    CONCAT popmeter_NOT_FOUND_MESSAGE
           "popmeter's libraries are not built, so nothing can link them. "
           "Run `cargo build --release` in ${_popmeter_root}.")
  return()
endif()

set(popmeter_FORTRAN_MODULE "${_popmeter_root}/include/popmeter.f90")

if(NOT TARGET popmeter::popmeter)
  add_library(popmeter::stub INTERFACE IMPORTED)
  target_include_directories(popmeter::stub
                             INTERFACE "${_popmeter_root}/include")
  target_link_libraries(popmeter::stub INTERFACE "${popmeter_STUB_LIBRARY}")

  # The library is given as a link option, so that it precedes MPI and OpenMP
  # whatever the order of the targets. Without --no-as-needed, the linker would
  # drop those libraries, since popmeter defines their symbols too.
  # --allow-shlib-undefined is for compilers that link against an older C
  # library than popmeter was built for, as conda's do.
  add_library(popmeter::popmeter INTERFACE IMPORTED)
  target_include_directories(popmeter::popmeter
                             INTERFACE "${_popmeter_root}/include")
  get_filename_component(_popmeter_libraries "${popmeter_LIBRARY}" DIRECTORY)
  target_link_options(
    popmeter::popmeter INTERFACE "LINKER:--no-as-needed,--allow-shlib-undefined"
    "${popmeter_LIBRARY}" "LINKER:-rpath,${_popmeter_libraries}")
endif()

# Makes the compiler call popmeter at the entry and the exit of each function in
# the target's sources.
function(popmeter_instrument target)
  foreach(language IN ITEMS C CXX Fortran)
    set(compiler "${CMAKE_${language}_COMPILER_ID}")
    if(compiler STREQUAL "GNU" AND NOT language STREQUAL "Fortran")
      # Leave out the many tiny inline functions in the system's headers.
      set(flags -finstrument-functions
                -finstrument-functions-exclude-file-list=/usr/include)
    elseif(compiler MATCHES "Clang")
      set(flags -finstrument-functions-after-inlining)
    else()
      set(flags -finstrument-functions)
    endif()
    target_compile_options(
      ${target} PRIVATE "$<$<COMPILE_LANGUAGE:${language}>:${flags}>")
  endforeach()
endfunction()
