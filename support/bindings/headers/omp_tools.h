/* The input from which bindgen generates ompt/src/omp_tools.rs. omp.h has the commands of omp_control_tool. */
#include <omp-tools.h>
#include <omp.h>
