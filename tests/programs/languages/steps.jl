# Computes for 1 s in `relax`, between barriers that `simulate` calls as MPI.jl does.
using Libdl

dlopen("libmpich.so.12", RTLD_GLOBAL | RTLD_LAZY)
const WORLD = Cint(0x44000000)

@noinline function relax(seconds::Float64)::Float64
    value, deadline = 1.0, time() + seconds
    while time() < deadline
        for _ in 1:50_000
            value = sqrt(value + 2.0)
        end
    end
    return value
end

@noinline function simulate(steps::Int)::Float64
    total = 0.0
    for _ in 1:steps
        total += relax(0.1)
        ccall(:MPI_Barrier, Cint, (Cint,), WORLD)
    end
    return total
end

simulate(0)
ccall(:MPI_Init, Cint, (Ptr{Cvoid}, Ptr{Cvoid}), C_NULL, C_NULL)
simulate(10)
ccall(:MPI_Finalize, Cint, ())
