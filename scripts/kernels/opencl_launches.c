/* Measures nanoseconds per launch of an empty OpenCL kernel, for comparing a bare run with a measured one.
 *
 *   mpicc -O2 -g opencl_launches.c -o opencl_launches -lOpenCL
 *   mpirun -n 1 --bind-to none ./opencl_launches
 *
 * Prints "launch <ns>": the fastest of 15 batches, each with its clFinish. It uses the first device of the first platform.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <mpi.h>
#include <stdio.h>

enum { BATCHES = 15, LAUNCHES = 2000 };

static void check(cl_int status) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "An OpenCL call has failed with status %d.\n", status);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    const char *source = "kernel void empty(void) {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "empty", NULL);

    double best = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        for (int launch = 0; launch < LAUNCHES; launch++) {
            check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
        }
        check(clFinish(queue));
        double elapsed = MPI_Wtime() - start;
        if (elapsed < best) best = elapsed;
    }
    printf("launch %.1f\n", best * 1e9 / LAUNCHES);
    MPI_Finalize();
    return 0;
}
