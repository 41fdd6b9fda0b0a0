! The Fortran interface to the calls that popmeter.h describes.
! Compile this file with the program, and link with -lpopmeter_stub.
module popmeter
    use, intrinsic :: iso_c_binding, only: c_char, c_size_t
    implicit none(type, external)
    private
    public :: popmeter_region_begin, popmeter_region_end, popmeter_start, popmeter_stop

    interface
        subroutine begin_sized(name, length) bind(c, name="popmeter_region_begin_sized")
            import :: c_char, c_size_t
            implicit none(type, external)
            integer(c_size_t), value :: length
            character(kind=c_char), intent(in) :: name(length)
        end subroutine begin_sized

        subroutine end_sized(name, length) bind(c, name="popmeter_region_end_sized")
            import :: c_char, c_size_t
            implicit none(type, external)
            integer(c_size_t), value :: length
            character(kind=c_char), intent(in) :: name(length)
        end subroutine end_sized

        subroutine popmeter_start() bind(c)
            implicit none(type, external)
        end subroutine popmeter_start

        subroutine popmeter_stop() bind(c)
            implicit none(type, external)
        end subroutine popmeter_stop
    end interface

contains

    ! Begins a named region. Trailing blanks in the name are ignored.
    subroutine popmeter_region_begin(name)
        character(len=*), intent(in) :: name
        call begin_sized(name, len_trim(name, c_size_t))
    end subroutine popmeter_region_begin

    ! Ends the region that was begun with this name.
    subroutine popmeter_region_end(name)
        character(len=*), intent(in) :: name
        call end_sized(name, len_trim(name, c_size_t))
    end subroutine popmeter_region_end
end module popmeter
